// Pieces of type relations and layout rules that several families share.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "compiler/graph/op.h"

namespace ferry {

// The element types that an operator accepts.
enum class Takes : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBools };

// The element type of input `first`, which those after it that are present must share.
DType CommonType(const Call& c, Takes takes, int first = 0);

// The same for one input alone.
DType TypeOfInput(const Call& c, int input, Takes takes);

// Whichever of two sizes that are equal at run time is the simpler.
const Size& Simpler(const Size& a, const Size& b);

// NumPy's broadcasting. Only a size that is written 1 stretches; any others must be equal. An
// error names the inputs that the shapes are from.
Shape BroadcastShapes(const Call& c, const Shape& a, const Shape& b, int from_a = 0,
                      int from_b = 1);

// The shape that all the inputs broadcast to.
Shape BroadcastInputs(const Call& c);

// Requires that an input broadcasts to `shape` without changing it.
void RequireBroadcastsTo(const Call& c, int input, const Shape& shape);

// Requires that an input has this shape. `why` completes "... must be [2,3], ".
void RequireShape(const Call& c, int input, const Shape& shape, const std::string& why);
void RequireNoNegativeSize(const Call& c, std::string_view attr);
// An attribute of `count` known numbers above 0, which are all 1 if it is empty.
Shape PositiveNumbers(const Call& c, std::string_view attr, int count);

// An input that holds one value for each position on an axis of the first, shaped to broadcast
// along that axis.
Value VectorAlong(const Call& c, int input, int axis);

// Some of a node's attributes, to pass on to another.
Attrs AttrsOf(const Call& c, std::initializer_list<std::string> names);

// Layout rules for operators whose only ties to the layout are an "axis", or "axes".
Attrs FollowAxis(const Call& c, const Permutation& order);
Attrs FollowAxes(const Call& c, const Permutation& order);

}  // namespace ferry
