#include "compiler/passes/match.h"

#include <cmath>

namespace ferry {

std::optional<double> ScalarOf(Value value) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->elements() != 1) return std::nullopt;
  return tensor->DoubleAt(0);
}

bool IsAbout(Value value, double expected) {
  const std::optional<double> scalar = ScalarOf(value);
  if (!scalar) return false;
  const double rounded = Tensor::FromDoubles(value.dtype(), {}, {expected}).DoubleAt(0);
  const double tolerance = value.dtype() == DType::kFloat32 ? 2e-7 : 1e-15;
  return IsFloat(value.dtype()) && std::abs(*scalar - rounded) <= tolerance * std::abs(expected);
}

Value OtherOperand(Value value, std::string_view op, double expected) {
  const Node* node = value.From(op);
  for (int side = 0; node != nullptr && side < 2; ++side) {
    const Value other = node->inputs[1 - side];
    if (IsAbout(node->inputs[side], expected) && other.shape() == value.shape()) return other;
  }
  return {};
}

bool OnlyPicks(const Node& node) {
  return node.Is("reshape") || node.Is("transpose") || node.Is("slice") || node.Is("gather") ||
         node.Is("broadcast_to") || node.Is("max_pool");
}

}  // namespace ferry
