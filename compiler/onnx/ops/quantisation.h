// Quantised operators. Sums are exact in int32, and requantising is one float32 product, with ties
// to even.

#pragma once

#include "compiler/onnx/node_reader.h"
#include "compiler/ops/quantised.h"

namespace ferry::onnx_import {

// Integers that stand for (values - zero) * scale. Both broadcast to the values, and a zero that is
// left out is 0.
struct Quantised {
  Value values, scale, zero;

  // The values less their zero, as int32.
  Value Centred() const;
  Value Floats() const;
};

// The input at this position, with the two after it. Those are one value each, or else lie along
// `axis`, which counts from the end if negative.
Quantised QuantisedInput(NodeReader& n, int position, int axis = -1);
// The same for a tensor whose scale and zero are given apart.
Quantised WithMeaning(Value values, Value scale, Value zero, int axis = -1);

// As QuantizeLinear, with a scale and a zero that broadcast to x.
Value Quantise(Value x, Value scale, Value zero, DType dtype);
// As DynamicQuantizeLinear.
Quantised QuantiseByRange(Value x);

Value ImportQuantize(NodeReader& n);
Value ImportDequantize(NodeReader& n);
Value ImportQLinearConv(NodeReader& n);

}  // namespace ferry::onnx_import
