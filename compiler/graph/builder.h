// The C++ way to build graphs. Apply() adds any operator of the registry by its name, and the rest
// are short ways to add common ones. Each adds to the graph that its operands belong to, and
// returns its operand if there is nothing to do.

#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/graph/op.h"

namespace ferry {

Value Apply(std::string_view op, const Values& inputs, Attrs attrs = {});

// A constant of rank 0: a number converted as a cast would, to a type or to that of `like`.
Value Number(Graph& graph, double value, DType dtype);
Value ScalarLike(Value like, double value);
// Sizes as tensors: a scalar, and the vector 0, 1, 2...
Value SizeValue(Graph& graph, const Size& size, DType dtype = DType::kInt64);
Value Iota(Graph& graph, const Size& count, DType dtype = DType::kInt64);
Value Zeros(Graph& graph, const TensorType& type);

// A number takes the type of the other operand.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator-(Value a);
inline Value operator+(Value a, double b) { return a + ScalarLike(a, b); }
inline Value operator-(Value a, double b) { return a - ScalarLike(a, b); }
inline Value operator*(Value a, double b) { return a * ScalarLike(a, b); }
inline Value operator-(double a, Value b) { return ScalarLike(b, a) - b; }
inline Value operator/(double a, Value b) { return ScalarLike(b, a) / b; }

Value Equal(Value a, Value b);
Value Below(Value x, double bound);
Value Above(Value x, double bound);
Value Where(Value condition, Value a, Value b);
// `x` where the condition holds and 0 elsewhere, and the reverse.
Value OnlyWhere(Value condition, Value x);
Value ExceptWhere(Value condition, Value x);

Value Cast(Value x, DType dtype);
// `x` in the type that arithmetic on it is done in, so that the steps of an expansion are not each
// rounded to float16.
Value Widen(Value x);

// The reduced axes stay, with size 1.
Value Reduce(std::string_view op, Value x, const std::vector<int>& axes);
Value Sum(Value x, const std::vector<int>& axes);
Value Mean(Value x, const std::vector<int>& axes);
// Undoes a broadcast from `shape`, by summing.
Value SumTo(Value x, const Shape& shape);

// Each of these joins with one of its own kind that it follows.
Value Reshape(Value x, const Shape& shape);
Value Transpose(Value x, const Permutation& order);
Value SwapAxes(Value x, int a, int b);
// Puts axes of size 1 in front until `x` has `rank` axes.
Value ExpandRank(Value x, int rank);
// A vector, shaped to broadcast along one axis of a tensor with `rank` axes.
Value AlongAxis(Value vector, int axis, int rank);
Value BroadcastTo(Value x, const Shape& shape);
Value SliceAxis(Value x, int axis, const Size& begin, const Size& count);
Value Flip(Value x, int axis);
// With zeros.
Value PadAxis(Value x, int axis, const Size& before, const Size& after);
Value Gather(Value x, Value indices, int axis);

// The axes from `first` up to `last`, and the product of their sizes.
std::vector<int> AxisRange(int first, int last);
Size ProductOf(const Shape& shape, int first, int last);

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

template <typename List>
List Join(List items, const List& more) {
  items.insert(items.end(), more.begin(), more.end());
  return items;
}

template <typename List>
List DropFirst(const List& items, int count) {
  return {items.begin() + count, items.end()};
}

template <typename List>
List DropLast(const List& items, int count) {
  return {items.begin(), items.end() - count};
}

// `items` with `replacement` in the place of one of them.
template <typename List>
List Replace(List items, int position, const List& replacement) {
  items.insert(items.erase(items.begin() + position), replacement.begin(), replacement.end());
  return items;
}

}  // namespace ferry
