// Building one graph from the parts of others. These throw Error.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace ferry {

// Adds the nodes of `part` to `graph`, and returns its outputs there. `inputs` feed it by name, and
// give its symbols their sizes. Each of its other inputs is the graph's input of that name, which
// is added, with any default, if there is none.
std::vector<Graph::Port> Include(Graph& graph, const Graph& part,
                                 const std::map<std::string, Value>& inputs);

// `value` in `graph`. If it is of another graph, it must depend on none of that one's inputs.
Value Adopt(Graph& graph, Value value);

}  // namespace ferry
