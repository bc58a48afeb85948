#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/match.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// A transpose that moves only axes of size 1 moves no elements.
Value SimplifyTranspose(Value x, const Permutation& order) {
  const Value result = Transpose(x, order);
  const Node* transpose = result.From("transpose");
  if (transpose == nullptr) return result;
  const Value source = transpose->inputs[0];
  Permutation moved = OrderOf(*transpose);
  std::erase_if(moved, [&](int axis) { return source.shape()[axis] == 1; });
  return std::ranges::is_sorted(moved) ? Reshape(source, result.shape()) : result;
}

bool AllAre(const Shape& sizes, int64_t value) {
  return std::ranges::all_of(sizes, [&](const Size& size) { return size == value; });
}

bool ChangesNothing(const Node& node, const Values& in) {
  const Call c(node);
  if (node.Is("copy") || node.Is("stop_gradient") || node.Is("cast") || node.Is("broadcast_to"))
    return true;
  if (node.Is("concat")) return in.size() == 1;
  if (node.Is("pad")) return AllAre(c.Sizes("pads"), 0);
  if (node.Is("slice")) return AllAre(c.Sizes("step"), 1);
  return (node.Is("multiply") || node.Is("divide") || node.Is("power")) && ScalarOf(in[1]) == 1;
}

Value SimplifyNode(const Node& node, const Values& in) {
  if (node.Is("reshape")) return Reshape(in[0], node.types[0].shape);
  if (node.Is("transpose")) return SimplifyTranspose(in[0], OrderOf(node));
  if (in.empty() || in[0].type() != node.types[0]) return {};
  if (ChangesNothing(node, in)) return in[0];
  if (node.Is("power") && ScalarOf(in[1]) == 2) return in[0] * in[0];
  if (node.Is("power") && ScalarOf(in[1]) == 3) return in[0] * in[0] * in[0];
  return {};
}

}  // namespace

Graph Simplify(const Graph& graph) {
  return Rewrite(graph, [](Graph&, const Node& node, const Values& inputs) {
    const Value simpler = SimplifyNode(node, inputs);
    return simpler ? Values{simpler} : Values{};
  });
}

}  // namespace ferry
