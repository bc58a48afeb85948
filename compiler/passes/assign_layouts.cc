#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// Whether `value` is a channels-last tensor, transposed to look channels-first.
bool IsChannelsLast(Value value) {
  const Node* transpose = value.From("transpose");
  return transpose != nullptr && Inverse(OrderOf(*transpose)) == ChannelsLast(value.rank());
}

bool ShouldFollow(const Node& node, const Values& inputs) {
  if (!node.op->layout) return false;
  const Shape& result = node.types[0].shape;
  // A small operand does not decide for a large one that it is broadcast to.
  const auto is_large = [&](Value input) {
    return node.op->pattern != Fusion::kBroadcast || input.shape() == result;
  };
  const bool any_large = std::ranges::any_of(inputs, [&](Value v) { return v && is_large(v); });
  return std::ranges::any_of(inputs, [&](Value input) {
    return IsChannelsLast(input) && input.rank() == std::ssize(result) &&
           (is_large(input) || !any_large);
  });
}

}  // namespace

Graph AssignLayouts(const Graph& graph) {
  return Rewrite(graph, [](Graph& result, const Node& node, Values inputs) -> Values {
    if (node.Is("transpose")) return {Transpose(inputs[0], OrderOf(node))};
    if (!ShouldFollow(node, inputs)) return {};
    const int rank = node.result().rank();
    const Permutation order = ChannelsLast(rank);
    for (Value& input : inputs) {
      if (input && input.rank() > 0 && input.rank() <= rank) {
        input = Transpose(ExpandRank(input, rank), order);
      }
    }
    Attrs attrs = node.op->layout(Call(node), order);
    attrs.insert(node.attrs.begin(), node.attrs.end());
    return {Transpose(result.AddNode(*node.op, inputs, attrs).result(), Inverse(order))};
  });
}

}  // namespace ferry
