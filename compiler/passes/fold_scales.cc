#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/match.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

bool AllFinite(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    if (!std::isfinite(tensor.DoubleAt(i))) return false;
  }
  return true;
}

// Whether `scale` is a constant that varies along no axis of `x` but `axis`.
bool IsPerChannel(Value scale, Value x, int axis) {
  if (scale.constant() == nullptr || scale.rank() > x.rank()) return false;
  const int own_axis = axis - (x.rank() - scale.rank());
  const Size count = Product(scale.shape());
  const bool fits =
      count == 1 || (own_axis >= 0 && scale.shape()[own_axis] == count && x.shape()[axis] == count);
  return fits && AllFinite(*scale.constant());
}

class ScaleFolder {
 public:
  explicit ScaleFolder(const Graph& graph) : users_(UsersOf(graph)) {}

  Value Fold(const Node& node, const Values& in) {
    for (size_t i = 0; i < in.size(); ++i) {
      if (in[i] && users_[node.inputs[i].node().id].size() == 1) used_once_.insert(in[i]);
    }
    // Rounding a scaled weight to float16 would lose accuracy, and might overflow.
    const DType dtype = node.types[0].dtype;
    if (dtype != DType::kFloat32 && dtype != DType::kFloat64) return {};
    if (node.Is("matmul")) return ScaleAfter(in);
    for (int side = 0; node.Is("multiply") && side < 2; ++side) {
      if (const Value folded = IntoWeights(in[side], in[1 - side])) return folded;
    }
    return {};
  }

 private:
  // x * scale, where x is a contraction by constant weights, perhaps plus a constant.
  Value IntoWeights(Value x, Value scale, bool may_have_bias = true) const {
    if (!used_once_.contains(x)) return {};
    const Node& node = x.node();
    if (node.inputs.size() != 2 || node.inputs[1].constant() == nullptr) return {};
    if (node.Is("add") && may_have_bias) {
      const Value product = IntoWeights(node.inputs[0], scale, /*may_have_bias=*/false);
      return product ? product + node.inputs[1] * scale : product;
    }
    const bool conv = node.Is("conv");
    if (!(conv || node.Is("matmul")) || !IsPerChannel(scale, x, conv ? 1 : x.rank() - 1)) return {};
    Shape shape(node.inputs[1].rank(), 1);
    (conv ? shape.front() : shape.back()) = Product(scale.shape());
    const Value weights = node.inputs[1] * Reshape(scale, shape);
    return x.graph().AddCopy(node, {node.inputs[0], weights}).result();
  }

  // (a * s) @ b as (a @ b) * s, which costs nothing in the product's tail.
  Value ScaleAfter(Values in) const {
    Values scales;
    for (Value& operand : in) {
      const Node* multiply = operand.From("multiply");
      if (multiply == nullptr || !used_once_.contains(operand)) continue;
      // A factor far from 1 may be there to keep the sum in range.
      const double scale = std::abs(ScalarOf(multiply->inputs[1]).value_or(0));
      if (scale < 1e-3 || scale > 1e3 || multiply->inputs[0].type() != operand.type()) continue;
      scales.push_back(Reshape(multiply->inputs[1], {}));
      operand = multiply->inputs[0];
    }
    if (scales.empty()) return {};
    const Value product = in[0].graph().Add("matmul", in);
    return product * (scales.size() == 1 ? scales[0] : scales[0] * scales[1]);
  }

  const std::vector<std::vector<const Node*>> users_;
  std::set<Value> used_once_;  // Of the new graph.
};

}  // namespace

Graph FoldScales(const Graph& graph) {
  ScaleFolder folder(graph);
  return Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) {
    const Value folded = folder.Fold(node, inputs);
    return folded ? Values{folded} : Values{};
  });
}

}  // namespace ferry
