// Pieces of type relations and layout rules that several families share.

#pragma once

#include <cstdint>

#include "compiler/graph/op.h"

namespace ferry {

// The element types that an operator accepts.
enum class Takes : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBools };

// The element type of input `first`, which those after it that are present must share.
DType CommonType(const Call& c, Takes takes, int first = 0);

// Whichever of two sizes that are equal at run time is the simpler.
const Size& Simpler(const Size& a, const Size& b);

// NumPy's broadcasting. Only a size that is written 1 stretches; any others must be equal.
Shape BroadcastShapes(const Call& c, const Shape& a, const Shape& b);

// Requires that an input broadcasts to `shape` without changing it.
void RequireBroadcastsTo(const Call& c, int input, const Shape& shape);

// Layout rules for operators whose only ties to the layout are an "axis", or "axes".
Attrs FollowAxis(const Call& c, const Permutation& order);
Attrs FollowAxes(const Call& c, const Permutation& order);

}  // namespace ferry
