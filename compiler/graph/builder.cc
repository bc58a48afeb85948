#include "compiler/graph/builder.h"

#include <algorithm>
#include <numeric>

namespace ferry {

Value ScalarLike(Value like, double value) {
  return like.graph().AddConstant(Tensor::FromDoubles(like.dtype(), {}, {value}));
}

Value operator+(Value a, Value b) { return a.graph().Add("add", {a, b}); }
Value operator-(Value a, Value b) { return a.graph().Add("subtract", {a, b}); }
Value operator*(Value a, Value b) { return a.graph().Add("multiply", {a, b}); }
Value operator/(Value a, Value b) { return a.graph().Add("divide", {a, b}); }

Value Cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.graph().Add("cast", {x}, {{"dtype", dtype}});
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

Value ExpandRank(Value x, int rank) {
  Shape shape = x.shape();
  if (rank > x.rank()) shape.insert(shape.begin(), rank - x.rank(), 1);
  return Reshape(x, shape);
}

Permutation IdentityOrder(int rank) {
  Permutation order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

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
