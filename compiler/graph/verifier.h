// Tests that a graph is well formed.

#pragma once

#include "compiler/graph/graph.h"

namespace ferry {

// Throws Error unless, in the graph and its regions, every node comes after its inputs, has the
// types that its operator's relation gives, and uses only symbols that an input defines.
void Verify(const Graph& graph);

}  // namespace ferry
