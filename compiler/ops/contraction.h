// What the generators of fast kernels need to know of the contractions in contraction.cc.

#pragma once

#include "compiler/ops/window.h"

namespace ferry {

// The windows of a conv, a packed_conv and a depthwise_conv.
Window ConvWindow(const Call& c);
Window PackedConvWindow(const Call& c);
Window DepthwiseWindow(const Call& c);

}  // namespace ferry
