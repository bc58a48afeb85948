// Decides which nodes share a kernel; fuse.cc then builds the kernels.

#pragma once

#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/target/target.h"

namespace ferry {

// The nodes of one kernel, in the graph's order. Only the last one's result is stored. At most one
// is an *anchor*: a reduction, or an operator with a generator of its own. But a contraction may
// have a concat before it.
using Group = std::vector<const Node*>;

// In an order in which they can run. Every node but inputs and constants is in a group, and one
// that only renumbers elements, such as a transpose, may be in several.
std::vector<Group> FindGroups(const Graph& graph, const Target& target);

// A constant with one element goes into a kernel's code, and needs no buffer.
bool IsLiteral(Value value);

}  // namespace ferry
