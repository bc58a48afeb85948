// The one way that passes change a graph: by building a new one, node by node.

#pragma once

#include <functional>

#include "compiler/graph/graph.h"

namespace ferry {

// Given a node of the old graph and its inputs in the new one, returns what replaces its results,
// or nothing to keep the node as it is. Patterns are matched by looking up from `inputs`.
using RewriteRule = std::function<Values(Graph& graph, const Node& node, const Values& inputs)>;

// Applies `rule` to every node but the inputs, in order, and drops what is no longer used. Regions
// are copied whole. New nodes get the origins of the old one, and of any that they make unused.
Graph Rewrite(const Graph& old, const RewriteRule& rule);

}  // namespace ferry
