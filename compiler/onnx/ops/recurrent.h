// RNN, GRU and LSTM.

#pragma once

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// An LSTM with these weights, as [directions, inputs, 4 * hidden], in the place of its own.
Values Lstm(NodeReader& n, Value input_weights, Value state_weights);

}  // namespace ferry::onnx_import
