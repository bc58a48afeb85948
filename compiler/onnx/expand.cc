#include "compiler/onnx/expand.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ferry::onnx_import {

Value Scaled(Value x, double factor) {
  if (!IsFloat(x.dtype()) && factor != std::trunc(factor)) {
    Unsupported("scaling integers by %g is not supported", factor);
  }
  return factor == 1 ? x : x * ScalarLike(x, factor);
}

Value IsInfinite(Value x) {
  return Apply("equal",
               {Apply("abs", {x}), ScalarLike(x, std::numeric_limits<double>::infinity())});
}

Value AlongChannels(Value vector, Value x) {
  Shape shape(std::max(x.rank() - 1, 1), 1);
  if (x.rank() > 1) shape[0] = x.shape()[1];
  const std::string problem = absl::StrFormat("%s must have one value for each channel of %s",
                                              ToString(vector.type()), ToString(x.type()));
  if (vector.rank() != 1) Fail("%s", problem);
  x.graph().Require({vector.shape()[0], Check::Relation::kEqual, shape[0], problem});
  shape[0] = vector.shape()[0];
  return Reshape(vector, shape);
}

Value SizeLike(Value like, const Size& size) { return SizeValue(like.graph(), size, like.dtype()); }

Value IotaLike(Value like, const Size& count, int axis, int rank) {
  return AlongAxis(Iota(like.graph(), count, like.dtype()), axis, rank);
}

Size AtLeastZero(Scope& scope, const Size& size) {
  return scope.known().NeverNegative(size) ? size : Max(size, 0);
}

Value Concat(const Values& parts, int axis) {
  return parts.size() == 1 ? parts[0] : Apply("concat", parts, {{"axis", axis}});
}

Value Unsqueeze(Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return Reshape(x, shape);
}

Value Squeeze(Value x, int axis) { return Reshape(x, Replace(x.shape(), axis, {})); }

Value Take(Value x, int axis, const Size& position) {
  return Squeeze(SliceAxis(x, axis, position, 1), axis);
}

Value Pick(Value x, int64_t offset) { return Take(Reshape(x, {Product(x.shape())}), 0, offset); }

Value MoveAxis(Value x, int from, int to) {
  Permutation order = Replace(IdentityOrder(x.rank()), from, {});
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

Value OverAxesFrom(Value x, int axis, const std::function<Value(Value x, int axis)>& function) {
  const Shape flat =
      Join(DropLast(x.shape(), x.rank() - axis), {ProductOf(x.shape(), axis, x.rank())});
  return Reshape(function(Reshape(x, flat), axis), x.shape());
}

Value Transposed(Value x) { return SwapAxes(x, x.rank() - 2, x.rank() - 1); }

Value StepsWithin(Value span, Value step) {
  const Value distance = Where(Below(step, 0), -span, span);
  return Where(IsZero(step), ScalarLike(step, -1),
               OnlyWhere(Above(distance, 0), (distance - 1) / Abs(step) + 1));
}

Value FromFront(Value indices, const Size& extent) {
  const Value wide = Int64(indices);
  return Where(Below(wide, 0), wide + SizeLike(wide, extent), wide);
}

Size FoundBroadcastSize(const Size& a, const Size& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.constant()) return b;
  return a.constant() ? a : Max(a, b) * Min(Min(a, b), 1);
}

Value StretchFound(Value x, const Shape& shape) {
  for (int back = 1; back <= x.rank() && back <= std::ssize(shape); ++back) {
    const Size own = x.shape().end()[-back];
    const Size& size = shape.end()[-back];
    if (own == size || own.constant() || (!DependsOnData(own) && !DependsOnData(size))) continue;
    x.graph().Require({(own - 1) * (own - size), Check::Relation::kEqual, 0,
                       ToString(x.type()) + " does not broadcast to " + ToString(shape)});
    const Value places = Iota(x.graph(), size);
    x = Gather(x, Smaller(places, SizeLike(places, own - 1)), x.rank() - back);
  }
  return x;
}

Values BroadcastFound(Values operands, int kept) {
  const auto has_found = [](Value v) { return std::ranges::any_of(v.shape(), DependsOnData); };
  if (std::ranges::none_of(operands, has_found)) return operands;
  Shape shape(std::ranges::max(operands, {}, &Value::rank).rank(), 1);
  for (const Value& operand : operands) {
    for (int back = kept + 1; back <= operand.rank(); ++back) {
      Size& size = shape.end()[-back];
      const Size& own = operand.shape().end()[-back];
      if (size == 1 || DependsOnData(size) || DependsOnData(own))
        size = FoundBroadcastSize(size, own);
    }
  }
  for (Value& operand : operands) {
    std::copy_n(operand.shape().rbegin(), kept, shape.rbegin());
    operand = StretchFound(operand, shape);
  }
  return operands;
}

}  // namespace ferry::onnx_import
