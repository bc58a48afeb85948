// What other families need of the operators that gather.

#pragma once

#include <utility>

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

// For GatherND and ScatterND: the first input with its batch axes and those that the second indexes
// joined into one, and the place on that axis of each tuple of indices.
std::pair<Value, Value> RowsAndOffsets(NodeReader& n, int batch);

// Lengths of sequences as int64. The run fails unless each is from 0 to `steps`.
Value CheckLengths(Value lengths, const Size& steps);

}  // namespace ferry::onnx_import
