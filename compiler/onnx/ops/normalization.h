// What other families need of the normalisations.

#pragma once

#include <functional>

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// The p-norm of the first input, for the attribute "p". `sum` adds up the powers.
Value LpNorm(NodeReader& n, const std::function<Value(Value powers)>& sum);

}  // namespace ferry::onnx_import
