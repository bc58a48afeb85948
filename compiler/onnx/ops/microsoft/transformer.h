// The parts of transformers that ONNX Runtime's optimiser writes.

#pragma once

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// The rest of an Attention, given its queries, keys and values side by side.
Values PackedAttention(NodeReader& n, Value projected);

}  // namespace ferry::onnx_import
