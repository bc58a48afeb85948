#include "compiler/graph/verifier.h"

#include <algorithm>
#include <set>
#include <string>

#include "common/status.h"
#include "compiler/graph/op.h"

namespace ferry {
namespace {

using Symbols = std::set<std::string>;

// Whether `value` is a result of one of the first `count` nodes of `graph`.
bool IsAmongFirst(Value value, const Graph& graph, int64_t count) {
  const Node& node = value.node();
  return node.id >= 0 && node.id < count && graph.nodes()[node.id].get() == &node &&
         value.index() >= 0 && value.index() < std::ssize(node.types);
}

void VerifyTypes(const Node& node) {
  // The relation runs in a graph of its own, which takes the checks that it adds.
  Graph scratch;
  Values inputs;
  for (const Value& input : node.inputs) {
    inputs.push_back(input ? scratch.AddInput(std::to_string(inputs.size()), input.type()) : input);
  }
  std::vector<Graph> regions;
  for (const Graph& region : node.regions) regions.push_back(region.Clone());
  const Node& again = scratch.AddNode(*node.op, inputs, node.attrs, std::move(regions));
  if (again.attrs.size() != node.attrs.size()) Fail("it lacks an attribute");
  if (again.types.size() != node.types.size()) Fail("it must have %d results", again.types.size());
  for (size_t i = 0; i < node.types.size(); ++i) {
    if (again.types[i] != node.types[i]) {
      Fail("it has the type %s, but its inputs give %s", ToString(node.types[i]),
           ToString(again.types[i]));
    }
  }
}

void VerifyGraph(const Graph& graph, Symbols defined);

// The inputs of a region, and the results of what is not a kernel, give symbols their values.
void NoteFoundSymbols(const Node& node, Symbols& defined) {
  if (!node.Is("input") && node.op->runner == OpDef::Runner::kKernel) return;
  for (const TensorType& type : node.types) {
    for (const Size& size : type.shape) {
      if (size.symbol() && DependsOnData(size)) defined.insert(*size.symbol());
    }
  }
}

void VerifyNode(const Node& node, const Graph& graph, int id, const Symbols& defined) {
  if (node.graph != &graph || node.id != id) Fail("it does not know its place in the graph");
  for (const Value& input : node.inputs) {
    if (input && !IsAmongFirst(input, graph, id))
      Fail("it reads a value that is not made before it");
  }
  for (const TensorType& type : node.types) RequireDefined(type.shape, defined);
  for (const auto& [name, attr] : node.attrs) {
    if (const auto* size = std::get_if<Size>(&attr)) RequireDefined({*size}, defined);
    if (const auto* sizes = std::get_if<Shape>(&attr)) RequireDefined(*sizes, defined);
  }
  for (const Graph& region : node.regions) VerifyGraph(region, defined);
  if (!node.Is("input")) {
    VerifyTypes(node);
  } else if (std::ranges::count(graph.inputs(), node.result(), &Graph::Port::value) != 1) {
    Fail("it is not one of the graph's inputs");
  }
}

void VerifyGraph(const Graph& graph, Symbols defined) {
  for (int id = 0; id < std::ssize(graph.nodes()); ++id) {
    const Node& node = *graph.nodes()[id];
    NoteFoundSymbols(node, defined);
    try {
      VerifyNode(node, graph, id, defined);
    } catch (const Error& error) {
      throw Error(error.code(), Describe(node) + ": " + error.what());
    }
  }
  for (const auto& [name, value] : graph.outputs()) {
    if (!IsAmongFirst(value, graph, std::ssize(graph.nodes()))) {
      Fail("output \"%s\" is not a value of its graph", name);
    }
  }
  for (const Check& check : graph.checks()) RequireDefined({check.left, check.right}, defined);
}

}  // namespace

void Verify(const Graph& graph) { VerifyGraph(graph, DefinedSymbols(graph)); }

Symbols DefinedSymbols(const Graph& graph) {
  Symbols defined;
  for (const Graph::Port& port : graph.inputs()) {
    for (const Size& size : port.value.shape()) {
      if (const auto symbol = size.symbol()) defined.insert(*symbol);
    }
  }
  return defined;
}

void RequireDefined(const Shape& sizes, const Symbols& defined) {
  Symbols used;
  for (const Size& size : sizes) size.CollectSymbols(used);
  for (const std::string& symbol : used) {
    if (!defined.contains(symbol)) {
      Fail("the symbol \"%s\" has no value; make it a whole dimension of an input", symbol);
    }
  }
}

}  // namespace ferry
