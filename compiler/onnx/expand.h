// Pieces that the expansions of several families of operators share.

#pragma once

#include "compiler/graph/builder.h"

namespace ferry::onnx_import {

// Whether each element is an infinity.
Value IsInfinite(Value x);

// A vector of one value for each channel of `x` [N, C, ...], as [C, 1, ...].
Value AlongChannels(Value vector, Value x);

}  // namespace ferry::onnx_import
