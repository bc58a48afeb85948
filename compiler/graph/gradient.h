// Reverse-mode differentiation, from graph to graph.

#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace ferry {

// Makes inputs, which default to their values, of the weights among `names`. Throws Error if a name
// is neither a weight's nor an input's.
Graph WithWeightsAsInputs(const Graph& old, const std::vector<std::string>& names);

// `wrt` names inputs or weights, and a weight named there becomes an input that defaults to its
// value. The result also takes OUTPUT_grad for each float output, and returns the graph's outputs
// followed by NAME_grad for each name. Throws Error, which names any node that has no gradient.
Graph Differentiate(const Graph& graph, const std::vector<std::string>& wrt);

}  // namespace ferry
