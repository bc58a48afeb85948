// Fixing the symbols and inputs of a graph.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace ferry {

// The graph with these symbols replaced by their values, regions included, and these inputs by
// constants. Throws Error if one of its checks then fails, or a tensor does not suit its input.
Graph Specialize(const Graph& graph, const SymbolValues& symbols,
                 const std::map<std::string, Tensor>& fixed_inputs = {});

// The parts of that, for putting one graph inside another.
using SymbolSizes = std::map<std::string, Size>;
Shape Substitute(Shape shape, const SymbolSizes& symbols);
void RequireInputType(Graph& graph, const std::string& name, const TensorType& wanted,
                      const TensorType& given);
// Adds the checks and nodes of `old` to `graph`, with `inputs` for its inputs. Returns its outputs.
std::vector<Graph::Port> CopyNodes(const Graph& old, const Values& inputs,
                                   const SymbolSizes& symbols, Graph& graph);

}  // namespace ferry
