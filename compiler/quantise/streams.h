// Which values between a graph's layers are stored only as bytes.

#pragma once

#include <map>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/quantise/distribution.h"
#include "compiler/quantise/layers.h"

namespace ferry::quantise {

// Where the results of two layers are added, as in a residual block that changes size, one must be
// stored for the other's kernel to read. Gives each such one.
Values Shortcuts(const Graph& graph, const std::vector<Layer>& layers);

// The values to round where they are made, for all their users, and the grid of each. They come
// from layers in integers, by way of what fits in a kernel's tail or leaves bytes as they are. So
// what comes from a norm stays in float, and so does all that an output, a norm, a softmax, a layer
// in float or a node of `keep_float` reads. `grids` has those of the layers' inputs and shortcuts.
std::map<Value, const Grid*> FindStreams(const Graph& graph, const std::vector<Layer>& layers,
                                         const std::map<Value, Grid>& grids,
                                         const Patterns& keep_float);

}  // namespace ferry::quantise
