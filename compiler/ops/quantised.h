// Builders for the steps between floats and the integers that stand for them.

#pragma once

#include "compiler/graph/graph.h"

namespace ferry {

// The most products of bytes that an int32 is sure to hold, and so that run in integers.
inline constexpr int64_t kDeepestProduct = INT32_MAX / (255 * 255);

// The least and greatest values of an integer type of up to 32 bits.
int64_t LeastOf(DType dtype);
int64_t GreatestOf(DType dtype);

// A zero has any integer type, and is 0 if it is left out.
Value Centre(Value x, Value zero);
Value RoundSteps(Value steps, Value zero, DType dtype);

// Bytes of the other sign, and what that adds to each.
Value FlipSign(Value bytes);
int FlipOffset(DType from);

}  // namespace ferry
