#include <algorithm>
#include <array>
#include <numbers>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/match.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// The x of 1 + erf(x / sqrt(2)).
Value ErfArgument(Value value) {
  const Node* erf = OtherOperand(value, "add", 1).From("erf");
  if (erf == nullptr) return {};
  const Node* divide = erf->inputs[0].From("divide");
  if (divide != nullptr && IsAbout(divide->inputs[1], std::numbers::sqrt2))
    return divide->inputs[0];
  return OtherOperand(erf->inputs[0], "multiply", std::numbers::sqrt2 / 2);
}

// 0.5 * x * (1 + erf(x / sqrt(2))), with the factors in any order and grouping.
Value MatchGelu(const Node& node, const Values& in) {
  for (int side = 0; node.Is("multiply") && side < 2; ++side) {
    const Node* inner = in[side].From("multiply");
    if (inner == nullptr) continue;
    std::array<Value, 3> factors = {inner->inputs[0], inner->inputs[1], in[1 - side]};
    std::ranges::sort(factors);
    do {
      const auto& [half, x, rest] = factors;
      if (IsAbout(half, 0.5) && ErfArgument(rest) == x && x.type() == node.types[0]) {
        return x.graph().Add("gelu", {x});
      }
    } while (std::ranges::next_permutation(factors).found);
  }
  return {};
}

// The reduce_mean in x - reduce_mean(x).
const Node* SubtractedMean(Value deviation) {
  const Node* subtract = deviation.From("subtract");
  const Node* mean = subtract != nullptr ? subtract->inputs[1].From("reduce_mean") : nullptr;
  return mean != nullptr && mean->inputs[0] == subtract->inputs[0] ? mean : nullptr;
}

// d / sqrt(mean(d * d) + eps), where d is x - mean(x).
Value MatchLayerNorm(const Node& node, const Values& in) {
  if (!node.Is("divide")) return {};
  const Node* mean = SubtractedMean(in[0]);
  const Node* root = in[1].From("sqrt");
  const Node* sum = root != nullptr ? root->inputs[0].From("add") : nullptr;
  if (mean == nullptr || sum == nullptr || in[0].type() != node.types[0]) return {};
  const std::optional<double> eps = ScalarOf(sum->inputs[1]);
  const Node* variance = sum->inputs[0].From("reduce_mean");
  const Node* square = variance != nullptr ? variance->inputs[0].From("multiply") : nullptr;
  if (!eps || square == nullptr || square->inputs[0] != square->inputs[1]) return {};
  // Some exporters subtract the mean twice over, in two nodes.
  const std::vector<int> axes = Call(*mean).Axes("axes");
  if (SubtractedMean(square->inputs[0]) != mean || Call(*variance).Axes("axes") != axes) return {};
  return in[0].graph().Add("layer_norm", {mean->inputs[0]}, {{"axes", axes}, {"eps", *eps}});
}

}  // namespace

Graph Recognise(const Graph& graph) {
  return Rewrite(graph, [](Graph&, const Node& node, const Values& inputs) {
    for (const auto match : {MatchGelu, MatchLayerNorm}) {
      if (const Value found = match(node, inputs)) return Values{found};
    }
    return Values{};
  });
}

}  // namespace ferry
