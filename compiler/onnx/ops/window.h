// Convolutions and pools.

#pragma once

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// The attributes of a convolution, for a row.
inline constexpr std::string_view kConvAttributes =
    "auto_pad kernel_shape pads strides dilations group";

// These follow the node's attributes. `x` has its channels first.
Value Convolve(NodeReader& n, Value x, Value w, Value bias = {});
Value AveragePool(NodeReader& n, Value x);

}  // namespace ferry::onnx_import
