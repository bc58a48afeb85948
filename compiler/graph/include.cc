#include "compiler/graph/include.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "compiler/graph/specialize.h"

namespace ferry {
namespace {

// Gives each symbol of `part` that is a whole dimension of a fed input that dimension's size.
SymbolSizes BindSymbols(const Graph& part, const std::map<std::string, Value>& inputs) {
  SymbolSizes symbols;
  for (const auto& [name, value] : inputs) {
    const auto port = std::ranges::find(part.inputs(), name, &Graph::Port::name);
    if (port == part.inputs().end()) {
      const auto append = [](std::string* out, const Graph::Port& p) { *out += p.name; };
      Fail("the model has no input \"%s\"; it has: %s", name,
           absl::StrJoin(part.inputs(), ", ", append));
    }
    for (int axis = 0; axis < std::min(value.rank(), port->value.rank()); ++axis) {
      if (const auto symbol = port->value.shape()[axis].symbol())
        symbols.emplace(*symbol, value.shape()[axis]);
    }
  }
  return symbols;
}

// The part may be included twice, so what it finds needs names that `graph` does not have yet.
void RenameFoundSymbols(const Graph& part, const Graph& graph, SymbolSizes& symbols) {
  for (const auto& node : part.nodes()) {
    for (const Graph& region : node->regions) RenameFoundSymbols(region, graph, symbols);
    for (const TensorType& type : node->types) {
      for (const Size& size : type.shape) {
        if (!size.symbol() || !DependsOnData(size)) continue;
        symbols.emplace(*size.symbol(), Size::Symbol(absl::StrFormat("%s.%d", *size.symbol(),
                                                                     graph.nodes().size())));
      }
    }
  }
}

}  // namespace

std::vector<Graph::Port> Include(Graph& graph, const Graph& part,
                                 const std::map<std::string, Value>& inputs) {
  SymbolSizes symbols = BindSymbols(part, inputs);
  RenameFoundSymbols(part, graph, symbols);
  Values fed;
  for (const auto& [name, value] : part.inputs()) {
    const TensorType type{value.dtype(), Substitute(value.shape(), symbols)};
    const auto own = std::ranges::find(graph.inputs(), name, &Graph::Port::name);
    if (inputs.contains(name)) {
      fed.push_back(Adopt(graph, inputs.at(name)));
    } else {
      fed.push_back(own != graph.inputs().end() ? own->value
                                                : graph.AddInput(name, type, part.DefaultOf(name)));
    }
    RequireInputType(graph, name, type, fed.back().type());
  }
  return CopyNodes(part, fed, symbols, graph);
}

Value Adopt(Graph& graph, Value value) {
  const Graph& source = value.graph();
  if (&source == &graph) return value;
  std::vector<bool> needed(source.nodes().size());
  needed[value.node().id] = true;
  for (const auto& node : std::views::reverse(source.nodes())) {
    if (!needed[node->id]) continue;
    if (node->Is("input"))
      Fail("a value belongs to another graph; bring that one in with include()");
    for (const Value& input : node->inputs) {
      if (input) needed[input.node().id] = true;
    }
  }
  std::vector<Values> copies(needed.size());
  for (const auto& node : source.nodes()) {
    if (!needed[node->id]) continue;
    Values inputs = node->inputs;
    for (Value& input : inputs) input = input ? copies[input.node().id][input.index()] : input;
    graph.set_origins(node->origins);
    copies[node->id] = graph.AddNode(*node->op, inputs, node->attrs).results();
  }
  graph.set_origins({});
  return copies[value.node().id][value.index()];
}

}  // namespace ferry
