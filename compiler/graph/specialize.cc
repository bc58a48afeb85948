#include "compiler/graph/specialize.h"

#include <algorithm>
#include <utility>

#include "common/status.h"

namespace ferry {
namespace {

using FixedInputs = std::map<std::string, Tensor>;

Size Substitute(const Size& size, const SymbolSizes& symbols);

Size Substitute(const Size::Factor& factor, const SymbolSizes& symbols) {
  using enum Size::Factor::Kind;
  if (factor.kind == kSymbol) {
    return symbols.contains(factor.name) ? symbols.at(factor.name) : Size::Symbol(factor.name);
  }
  const Size left = Substitute(factor.left, symbols);
  const Size right = Substitute(factor.right, symbols);
  if (factor.kind == kQuotient) return left / right;
  return factor.kind == kMin ? Min(left, right) : Max(left, right);
}

Size Substitute(const Size& size, const SymbolSizes& symbols) {
  if (symbols.empty()) return size;
  Size sum = size.offset();
  for (const Size::Term& term : size.terms()) {
    Size product = term.coefficient;
    for (const Size::Factor& factor : term.factors) product = product * Substitute(factor, symbols);
    sum = sum + product;
  }
  return sum;
}

Attrs Substitute(Attrs attrs, const SymbolSizes& symbols) {
  for (auto& [name, attr] : attrs) {
    if (auto* size = std::get_if<Size>(&attr)) *size = Substitute(*size, symbols);
    if (auto* sizes = std::get_if<Shape>(&attr)) *sizes = ferry::Substitute(*sizes, symbols);
  }
  return attrs;
}

// Adds to `symbols` those that the shapes of the fixed inputs give a value.
void BindSymbols(const Graph& graph, const FixedInputs& fixed, SymbolSizes& symbols) {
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

// `operands` are what a fused node passes to `old`, if that is its region. The region takes their
// types, as of two sizes that a check makes equal only one may have become known.
Graph Rebuild(const Graph& old, const SymbolSizes& symbols, const FixedInputs& fixed,
              const Values& operands) {
  Graph graph;
  Values inputs;
  for (const auto& [name, value] : old.inputs()) {
    const TensorType type =
        operands.empty() ? TensorType{value.dtype(), ferry::Substitute(value.shape(), symbols)}
                         : operands[inputs.size()].type();
    if (fixed.contains(name)) RequireInputType(graph, name, type, TypeOf(fixed.at(name)));
    inputs.push_back(fixed.contains(name) ? graph.AddConstant(fixed.at(name))
                                          : graph.AddInput(name, type, old.DefaultOf(name)));
  }
  for (const auto& [name, value] : CopyNodes(old, inputs, symbols, graph))
    graph.AddOutput(name, value);
  graph.RemoveDeadNodes();
  return graph;
}

}  // namespace

Shape Substitute(Shape shape, const SymbolSizes& symbols) {
  for (Size& size : shape) size = Substitute(size, symbols);
  return shape;
}

void RequireInputType(Graph& graph, const std::string& name, const TensorType& wanted,
                      const TensorType& given) {
  const std::string problem = absl::StrFormat("input \"%s\" must be %s, but is %s", name,
                                              ToString(wanted), ToString(given));
  if (given.dtype != wanted.dtype || given.shape.size() != wanted.shape.size()) Fail("%s", problem);
  for (size_t axis = 0; axis < given.shape.size(); ++axis) {
    graph.Require({wanted.shape[axis], Check::Relation::kEqual, given.shape[axis], problem});
  }
}

std::vector<Graph::Port> CopyNodes(const Graph& old, const Values& inputs,
                                   const SymbolSizes& symbols, Graph& graph) {
  std::vector<Values> copies(old.nodes().size());
  const auto find = [&](Value value) {
    return value ? copies[value.node().id][value.index()] : value;
  };
  for (size_t i = 0; i < inputs.size(); ++i) copies[old.inputs()[i].value.node().id] = {inputs[i]};
  for (const auto& [left, relation, right, reason, provisional] : old.checks()) {
    if (provisional) continue;
    graph.Require({Substitute(left, symbols), relation, Substitute(right, symbols), reason});
  }
  for (const auto& node : old.nodes()) {
    if (node->Is("input")) continue;
    Values operands = node->inputs;
    std::ranges::transform(operands, operands.begin(), find);
    std::vector<Graph> regions;
    for (const Graph& region : node->regions) {
      regions.push_back(Rebuild(region, symbols, {}, node->Is("fused") ? operands : Values()));
    }
    graph.set_origins(node->origins);
    copies[node->id] =
        graph.AddNode(*node->op, operands, Substitute(node->attrs, symbols), std::move(regions))
            .results();
  }
  graph.set_origins({});
  std::vector<Graph::Port> outputs;
  for (const auto& [name, value] : old.outputs()) outputs.push_back({name, find(value)});
  return outputs;
}

Graph Specialize(const Graph& graph, const SymbolValues& symbols, const FixedInputs& fixed_inputs) {
  for (const auto& [name, value] : symbols) {
    if (value < 0) Fail("dimension \"%s\" is given the size %d, which is negative", name, value);
  }
  for (const auto& [name, tensor] : fixed_inputs) {
    if (std::ranges::count(graph.inputs(), name, &Graph::Port::name) == 0) {
      Fail("the graph has no input named \"%s\"", name);
    }
  }
  SymbolSizes values(symbols.begin(), symbols.end());
  BindSymbols(graph, fixed_inputs, values);
  return Rebuild(graph, values, fixed_inputs, {});
}

}  // namespace ferry
