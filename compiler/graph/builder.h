// Short ways to add common nodes. Each adds to the graph that its operands belong to, and returns
// its operand if there is nothing to do.

#pragma once

#include "compiler/graph/graph.h"
#include "compiler/graph/op.h"

namespace ferry {

// A constant of rank 0 with the element type of `like`.
Value ScalarLike(Value like, double value);

Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);

Value Cast(Value x, DType dtype);
// Each of these joins with one of its own kind that it follows.
Value Reshape(Value x, const Shape& shape);
Value Transpose(Value x, const Permutation& order);
// Puts axes of size 1 in front until `x` has `rank` axes.
Value ExpandRank(Value x, int rank);

Permutation IdentityOrder(int rank);
// Takes [N, C, spatial...] to [N, spatial..., C].
Permutation ChannelsLast(int rank);
Permutation Inverse(const Permutation& order);
// The "order" attribute of a transpose.
Permutation OrderOf(const Node& transpose);

// Element j of the result is items[order[j]].
template <typename List>
List Permute(const List& items, const Permutation& order) {
  List result;
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

}  // namespace ferry
