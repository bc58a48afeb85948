// Resize and Upsample.

#pragma once

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// The cubic convolution kernel of Keys, at a distance of 0 or more.
Value CubicKernel(Value distance, double a);

}  // namespace ferry::onnx_import
