#include "compiler/graph/expand.h"

#include <algorithm>
#include <string>

#include "compiler/graph/op.h"
#include "compiler/graph/rewrite.h"

namespace ferry {
namespace {

Values ExpandIn(Graph& graph, const Node& node, const Values& inputs) {
  const Node moved{.op = node.op, .inputs = inputs, .attrs = node.attrs, .graph = &graph};
  return node.op->expand(Call(moved));
}

}  // namespace

bool Expands(const Node& node) {
  return node.op->expand && (!node.op->expands_if || node.op->expands_if(Call(node)));
}

std::vector<TensorType> TypesOfExpansion(const Node& node) {
  Graph scratch;
  Values inputs;
  for (const Value& input : node.inputs) {
    inputs.push_back(input ? scratch.AddInput(std::to_string(inputs.size()), input.type()) : input);
  }
  std::vector<TensorType> types;
  for (const Value& result : ExpandIn(scratch, node, inputs)) types.push_back(result.type());
  for (const Check& check : scratch.checks()) node.graph->Require(check);
  return types;
}

Graph Legalize(const Graph& graph) {
  Graph result = Rewrite(graph, [](Graph& into, const Node& node, const Values& inputs) {
    return Expands(node) ? ExpandIn(into, node, inputs) : Values();
  });
  const bool more =
      std::ranges::any_of(result.nodes(), [](const auto& node) { return Expands(*node); });
  return more ? Legalize(result) : std::move(result);
}

}  // namespace ferry
