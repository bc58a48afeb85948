#include "compiler/graph/specialize.h"

#include <algorithm>
#include <utility>

#include "common/status.h"

namespace ferry {
namespace {

using FixedInputs = std::map<std::string, Tensor>;

Shape Substitute(Shape shape, const SymbolValues& symbols) {
  for (Size& size : shape) size = size.Substitute(symbols);
  return shape;
}

Attrs Substitute(Attrs attrs, const SymbolValues& symbols) {
  for (auto& [name, attr] : attrs) {
    if (auto* size = std::get_if<Size>(&attr)) *size = size->Substitute(symbols);
    if (auto* sizes = std::get_if<Shape>(&attr)) *sizes = Substitute(*sizes, symbols);
  }
  return attrs;
}

// Adds to `symbols` those that the shapes of the fixed inputs give a value.
void BindSymbols(const Graph& graph, const FixedInputs& fixed, SymbolValues& symbols) {
  for (const auto& [name, value] : graph.inputs()) {
    const auto found = fixed.find(name);
    if (found == fixed.end() || found->second.rank() != value.rank()) continue;
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (const auto symbol = value.shape()[axis].symbol()) {
        symbols.emplace(*symbol, found->second.dims()[axis]);
      }
    }
  }
}

Value AddFixedInput(Graph& graph, const std::string& name, const TensorType& type,
                    const Tensor& tensor) {
  const std::string problem = absl::StrFormat("input \"%s\" must be %s, but is %s", name,
                                              ToString(type), ToString(TypeOf(tensor)));
  if (tensor.dtype() != type.dtype || tensor.dims().size() != type.shape.size()) {
    Fail("%s", problem);
  }
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    graph.Require({type.shape[axis], Check::Relation::kEqual, tensor.dims()[axis], problem});
  }
  return graph.AddConstant(tensor);
}

// `operands` are what a fused node passes to `old`, if that is its region. The region takes their
// types, as of two sizes that a check makes equal only one may have become known.
Graph Rebuild(const Graph& old, const SymbolValues& symbols, const FixedInputs& fixed,
              const Values& operands) {
  Graph graph;
  std::vector<Values> copies(old.nodes().size());
  const auto find = [&](Value value) {
    return value ? copies[value.node().id][value.index()] : value;
  };
  for (size_t i = 0; i < old.inputs().size(); ++i) {
    const auto& [name, value] = old.inputs()[i];
    const TensorType type = operands.empty()
                                ? TensorType{value.dtype(), Substitute(value.shape(), symbols)}
                                : operands[i].type();
    copies[value.node().id] = {fixed.contains(name)
                                   ? AddFixedInput(graph, name, type, fixed.at(name))
                                   : graph.AddInput(name, type)};
  }
  for (const auto& [left, relation, right, reason] : old.checks()) {
    graph.Require({left.Substitute(symbols), relation, right.Substitute(symbols), reason});
  }
  for (const auto& node : old.nodes()) {
    if (node->Is("input")) continue;
    Values inputs = node->inputs;
    std::ranges::transform(inputs, inputs.begin(), find);
    std::vector<Graph> regions;
    for (const Graph& region : node->regions) {
      regions.push_back(Rebuild(region, symbols, {}, node->Is("fused") ? inputs : Values()));
    }
    graph.set_origins(node->origins);
    const Attrs attrs = Substitute(node->attrs, symbols);
    copies[node->id] = graph.AddNode(*node->op, inputs, attrs, std::move(regions)).results();
  }
  for (const auto& [name, value] : old.outputs()) graph.AddOutput(name, find(value));
  graph.set_origins({});
  graph.RemoveDeadNodes();
  return graph;
}

}  // namespace

Graph Specialize(const Graph& graph, const SymbolValues& symbols, const FixedInputs& fixed_inputs) {
  for (const auto& [name, value] : symbols) {
    if (value < 0) Fail("dimension \"%s\" is given the size %d, which is negative", name, value);
  }
  for (const auto& [name, tensor] : fixed_inputs) {
    if (std::ranges::count(graph.inputs(), name, &Graph::Port::name) == 0) {
      Fail("the graph has no input named \"%s\"", name);
    }
  }
  SymbolValues values = symbols;
  BindSymbols(graph, fixed_inputs, values);
  return Rebuild(graph, values, fixed_inputs, {});
}

}  // namespace ferry
