// Fixing the symbols and inputs of a graph.

#pragma once

#include <map>
#include <string>

#include "compiler/graph/graph.h"

namespace ferry {

// The graph with these symbols replaced by their values, regions included, and these inputs by
// constants. Throws Error if one of its checks then fails, or a tensor does not suit its input.
Graph Specialize(const Graph& graph, const SymbolValues& symbols,
                 const std::map<std::string, Tensor>& fixed_inputs = {});

}  // namespace ferry
