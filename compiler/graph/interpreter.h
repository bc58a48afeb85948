// The reference interpreter: it evaluates each operator's compute directly. It is the truth that
// compiled code is tested against, and it folds constants.

#pragma once

#include <vector>

#include "common/tensor.h"
#include "compiler/graph/graph.h"

namespace ferry {

// The results of a node whose sizes are all constant. `inputs` has one entry for each of the
// node's, and one that the node lacks is ignored. Throws Error.
std::vector<Tensor> EvaluateNode(const Node& node, const std::vector<Tensor>& inputs);

// The outputs of a graph. Symbols take their values from the inputs' shapes. Throws Error if the
// inputs do not suit the graph, or one of its checks fails.
std::vector<Tensor> Interpret(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace ferry
