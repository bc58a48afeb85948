#include "compiler/graph/builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ferry {

Value Apply(std::string_view op, const Values& inputs, Attrs attrs) {
  return inputs.front().graph().Add(op, inputs, std::move(attrs));
}

Value Number(Graph& graph, double value, DType dtype) {
  if (IsInteger(dtype)) {
    const double count = std::ldexp(1, 8 * ByteWidth(dtype));
    const double least = IsSigned(dtype) ? -count / 2 : 0;
    value = std::clamp(value, least, least + count - 1);
  }
  return graph.AddConstant(Tensor::FromDoubles(dtype, {}, {value}));
}

Value ScalarLike(Value like, double value) { return Number(like.graph(), value, like.dtype()); }

Value SizeValue(Graph& graph, const Size& size, DType dtype) {
  if (size.constant()) return graph.AddConstant(Tensor::FromInts(dtype, {}, {size.offset()}));
  return Cast(Reshape(graph.Add("sizes", {}, {{"values", Shape{size}}}), {}), dtype);
}

Value Iota(Graph& graph, const Size& count, DType dtype) {
  return Cast(graph.Add("iota", {}, {{"count", count}}), dtype);
}

Value Zeros(Graph& graph, const TensorType& type) {
  return BroadcastTo(SizeValue(graph, 0, type.dtype), type.shape);
}

Value operator+(Value a, Value b) { return a.graph().Add("add", {a, b}); }
Value operator-(Value a, Value b) { return a.graph().Add("subtract", {a, b}); }
Value operator*(Value a, Value b) { return a.graph().Add("multiply", {a, b}); }
Value operator/(Value a, Value b) { return a.graph().Add("divide", {a, b}); }
Value operator-(Value a) { return Apply("negative", {a}); }

Value Equal(Value a, Value b) { return Apply("equal", {a, b}); }
Value Below(Value x, double bound) { return Apply("less", {x, ScalarLike(x, bound)}); }
Value Above(Value x, double bound) { return Apply("greater", {x, ScalarLike(x, bound)}); }
Value Where(Value condition, Value a, Value b) { return Apply("where", {condition, a, b}); }
Value OnlyWhere(Value condition, Value x) { return Where(condition, x, ScalarLike(x, 0)); }
Value ExceptWhere(Value condition, Value x) { return Where(condition, ScalarLike(x, 0), x); }

Value Cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.graph().Add("cast", {x}, {{"dtype", dtype}});
}

Value Widen(Value x) { return Cast(x, ComputeType(x.dtype())); }

Value Reduce(std::string_view op, Value x, const std::vector<int>& axes) {
  return axes.empty() ? x : Apply(op, {x}, {{"axes", axes}});
}

Value Sum(Value x, const std::vector<int>& axes) { return Reduce("reduce_sum", x, axes); }
Value Mean(Value x, const std::vector<int>& axes) { return Reduce("reduce_mean", x, axes); }

Value SumTo(Value x, const Shape& shape) {
  const int added = x.rank() - static_cast<int>(shape.size());
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1 && (axis < added || shape[axis - added] == 1)) axes.push_back(axis);
  }
  return Reshape(Sum(x, axes), shape);
}

Value Reshape(Value x, const Shape& shape) {
  const Node* inner = x.From("reshape");
  if (inner != nullptr && Product(x.shape()) == Product(shape)) x = inner->inputs[0];
  return x.shape() == shape ? x : x.graph().Add("reshape", {x}, {{"shape", shape}});
}

Value Transpose(Value x, const Permutation& order) {
  const Node* inner = x.From("transpose");
  if (inner != nullptr && std::ranges::is_permutation(order, IdentityOrder(x.rank()))) {
    return Transpose(inner->inputs[0], Permute(OrderOf(*inner), order));
  }
  return order == IdentityOrder(x.rank()) ? x : x.graph().Add("transpose", {x}, {{"order", order}});
}

Value SwapAxes(Value x, int a, int b) {
  Permutation order = IdentityOrder(x.rank());
  std::swap(order[a], order[b]);
  return Transpose(x, order);
}

Value ExpandRank(Value x, int rank) {
  Shape shape = x.shape();
  if (rank > x.rank()) shape.insert(shape.begin(), rank - x.rank(), 1);
  return Reshape(x, shape);
}

Value AlongAxis(Value vector, int axis, int rank) {
  return Reshape(vector, Replace(Shape(rank - axis, 1), 0, {Product(vector.shape())}));
}

Value BroadcastTo(Value x, const Shape& shape) {
  return x.shape() == shape ? x : Apply("broadcast_to", {x}, {{"shape", shape}});
}

Value SliceAxis(Value x, int axis, const Size& begin, const Size& count) {
  if (begin == 0 && count == x.shape()[axis]) return x;
  return Apply("slice", {x},
               {{"begin", Replace(Shape(x.rank(), 0), axis, {begin})},
                {"shape", Replace(x.shape(), axis, {count})}});
}

Value Flip(Value x, int axis) {
  const Size& extent = x.shape()[axis];
  if (extent == 0 || extent == 1) return x;
  return Apply("slice", {x},
               {{"begin", Replace(Shape(x.rank(), 0), axis, {extent - 1})},
                {"shape", x.shape()},
                {"step", Replace(Shape(x.rank(), 1), axis, {-1})}});
}

Value PadAxis(Value x, int axis, const Size& before, const Size& after) {
  if (before == 0 && after == 0) return x;
  const Shape none(x.rank(), 0);
  return Apply("pad", {x},
               {{"pads", Join(Replace(none, axis, {before}), Replace(none, axis, {after}))}});
}

Value Gather(Value x, Value indices, int axis) {
  return Apply("gather", {x, indices}, {{"axis", axis}});
}

std::vector<int> AxisRange(int first, int last) {
  std::vector<int> axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Size ProductOf(const Shape& shape, int first, int last) {
  return Product({shape.begin() + first, shape.begin() + last});
}

Permutation IdentityOrder(int rank) { return AxisRange(0, rank); }

Permutation ChannelsLast(int rank) {
  Permutation order = IdentityOrder(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Permutation Inverse(const Permutation& order) {
  Permutation inverse(order.size());
  for (int j = 0; j < std::ssize(order); ++j) inverse[order[j]] = j;
  return inverse;
}

Permutation OrderOf(const Node& transpose) {
  const std::vector<int64_t> order = Call(transpose).Ints("order");
  return {order.begin(), order.end()};
}

}  // namespace ferry
