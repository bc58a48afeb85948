// Rounding a layer's weights, and sharing the difficulty between them and the layer's input.

#pragma once

#include <optional>

#include "common/tensor.h"
#include "compiler/quantise/distribution.h"
#include "compiler/quantise/layers.h"

namespace ferry::quantise {

struct RoundedWeights {
  // int8, from -127 to 127.
  Tensor values;
  // One for each output channel, shaped to broadcast.
  Tensor steps;
  // What rounding takes from the mean of each output channel, shaped to be added to the result.
  // Inputs are seldom centred, so this is often most of the weights' error.
  Tensor lost_mean;
};

// For an input on this grid.
RoundedWeights RoundWeights(const Layer& layer, const Distribution& input, const Grid& grid);

// Where a few channels are far larger than the rest, as in transformers, one step is too coarse for
// most. This gives a grid with factors, which stretch the small channels and shrink their weights,
// if that should leave the layer much less noise than `plain` does.
std::optional<Grid> BalancedGrid(const Layer& layer, const Distribution& input, const Grid& plain);

}  // namespace ferry::quantise
