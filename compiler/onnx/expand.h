// Pieces that the expansions of several families of operators share.

#pragma once

#include <functional>

#include "compiler/graph/builder.h"
#include "compiler/onnx/scope.h"

namespace ferry::onnx_import {

inline Value Not(Value x) { return Apply("logical_not", {x}); }
inline Value And(Value a, Value b) { return Apply("logical_and", {a, b}); }
inline Value Less(Value a, Value b) { return Apply("less", {a, b}); }
inline Value AtMost(Value a, Value b) { return Apply("less_equal", {a, b}); }
inline Value Differ(Value a, Value b) { return Not(Equal(a, b)); }
inline Value IsZero(Value x) { return Equal(x, ScalarLike(x, 0)); }
inline Value Smaller(Value a, Value b) { return Apply("minimum", {a, b}); }
inline Value Larger(Value a, Value b) { return Apply("maximum", {a, b}); }
inline Value Clamp(Value x, Value low, Value high) { return Smaller(Larger(x, low), high); }
inline Value Clamp(Value x, double low, double high) {
  return Clamp(x, ScalarLike(x, low), ScalarLike(x, high));
}
inline Value AtLeast(Value x, double low) { return Larger(x, ScalarLike(x, low)); }
inline Value Abs(Value x) { return Apply("abs", {x}); }
inline Value Floor(Value x) { return Apply("floor", {x}); }
inline Value Ceil(Value x) { return Apply("ceil", {x}); }
inline Value Round(Value x) { return Apply("round", {x}); }
inline Value Sqrt(Value x) { return Apply("sqrt", {x}); }
inline Value Exp(Value x) { return Apply("exp", {x}); }
inline Value Log(Value x) { return Apply("log", {x}); }
inline Value Matmul(Value a, Value b) { return Apply("matmul", {a, b}); }
inline Value Int64(Value x) { return Cast(x, DType::kInt64); }
inline Value Float32(Value x) { return Cast(x, DType::kFloat32); }
// a + b, or whichever of them there is.
inline Value Plus(Value a, Value b) {
  if (a && b) return a + b;
  return a ? a : b;
}
// Widen(), for an input that may be absent.
inline Value WidenIfAny(Value x) { return x ? Widen(x) : x; }

// Refuses to scale integers by a fraction.
Value Scaled(Value x, double factor);

// Whether each element is an infinity.
Value IsInfinite(Value x);

// A vector of one value for each channel of `x` [N, C, ...], as [C, 1, ...].
Value AlongChannels(Value vector, Value x);

// In the type of `like`: a size, and 0, 1, 2... along one axis of a tensor with `rank` axes.
Value SizeLike(Value like, const Size& size);
Value IotaLike(Value like, const Size& count, int axis = 0, int rank = 1);
Size AtLeastZero(Scope& scope, const Size& size);

Value Concat(const Values& parts, int axis);
// Adds or removes an axis of size 1.
Value Unsqueeze(Value x, int axis);
Value Squeeze(Value x, int axis);
// The slice at one position of an axis, without that axis.
Value Take(Value x, int axis, const Size& position);
// An element, by its row-major offset, as a scalar.
Value Pick(Value x, int64_t offset);
Value MoveAxis(Value x, int from, int to);
// Applies a function of one axis to all those from `axis` on, taken as one.
Value OverAxesFrom(Value x, int axis, const std::function<Value(Value x, int axis)>& function);
// Swaps the last two axes.
Value Transposed(Value x);

// How many of 0, step, 2*step... come before `span`, for int64 of either sign. It is -1, which no
// size may be, for a step of 0.
Value StepsWithin(Value span, Value step);

// Indices that may count from the end of an axis, as int64 that count from its front.
Value FromFront(Value indices, const Size& extent);

// Broadcasting takes a symbolic size not to be 1, and the model is compiled afresh where it is.
// That cannot be done for a size that the run finds, so these stretch such axes by gathering.
Size FoundBroadcastSize(const Size& a, const Size& b);
Value StretchFound(Value x, const Shape& shape);
// The last `kept` axes, which every operand must have, take no part.
Values BroadcastFound(Values operands, int kept = 0);

}  // namespace ferry::onnx_import
