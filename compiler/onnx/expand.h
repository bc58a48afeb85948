// Pieces that the expansions of several families of operators share.

#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/builder.h"

namespace ferry::onnx_import {

// Applies a graph operator in the graph of its first input.
Value Apply(std::string_view op, const Values& inputs, Attrs attrs = {});

// `x` in the type that arithmetic on it is done in, so that the steps of an expansion are not each
// rounded to float16.
Value Widen(Value x);

// A size as an int64 scalar.
Value SizeValue(Graph& graph, const Size& size);

Value BroadcastTo(Value x, const Shape& shape);

// Whether each element is an infinity.
Value IsInfinite(Value x);

// The axes from `first` up to `last`.
std::vector<int> AxisRange(int first, int last);

// The product of the sizes from axis `first` up to `last`.
Size ProductOf(const Shape& shape, int first, int last);

// A vector of one value for each channel of `x` [N, C, ...], as [C, 1, ...].
Value AlongChannels(Value vector, Value x);

}  // namespace ferry::onnx_import
