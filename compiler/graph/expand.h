// Putting the expansions of composite operators in their place.

#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace ferry {

// Whether the node stands for its operator's expansion.
bool Expands(const Node& node);

// The type relation of such a node. The checks that the expansion needs go to the node's graph.
std::vector<TensorType> TypesOfExpansion(const Node& node);

// The graph with primitive operators alone.
Graph Legalize(const Graph& graph);

}  // namespace ferry
