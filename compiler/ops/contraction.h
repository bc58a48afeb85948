// What other operators, and the generators of fast kernels, need of the contractions.

#pragma once

#include "compiler/ops/window.h"

namespace ferry {

// The windows of a conv, a packed_conv and a depthwise_conv.
Window ConvWindow(const Call& c);
Window PackedConvWindow(const Call& c);
Window DepthwiseWindow(const Call& c);

// Whether a matmul uses each element of its right operand once, as when a token meets a cache of
// keys.
bool ReadsRightOnce(const Node& matmul);

// Requires that the input `weight`, whose shape is `w` as [O, I, taps...], suits the first input's
// channels.
void RequireChannels(const Call& c, const Size& channels, int weight, const Shape& w,
                     int64_t groups);

}  // namespace ferry
