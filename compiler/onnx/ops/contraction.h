// Matrix products.

#pragma once

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// As NumPy's matmul: a vector is a row on the left and a column on the right, and the result lacks
// the added axis.
Value Multiply(Value a, Value b);

// An input of a Gemm, which the attribute with this name may transpose.
Value GemmOperand(NodeReader& n, int input, std::string_view transposed);
Value ImportGemm(NodeReader& n);

}  // namespace ferry::onnx_import
