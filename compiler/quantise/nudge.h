// Showing how far apart two right runs of a quantised graph may come out.

#pragma once

#include "compiler/graph/graph.h"

namespace ferry::quantise {

// The graph with each value that it rounds scaled by 1 + share or 1 - share, in turn. So some
// values round the other way, as a few do whenever float arithmetic is done in another order.
Graph Nudged(const Graph& graph, double share);

}  // namespace ferry::quantise
