// Building blocks for operators whose indices come from data.

#pragma once

#include <string>

#include "compiler/graph/graph.h"

namespace ferry {

// Integers as int64, which fail the run with `message` unless they lie from 0 up to `extent`. No
// error comes unless the result is used.
Value CheckIndices(Value indices, const Size& extent, const std::string& message);

// A vector of `length` int32 in which each of the int64 `positions` has added 1.
Value Tally(Value positions, const Size& length);

// The sums of the first 1, 2, 3... elements of a vector of int32.
Value RunningSum(Value vector);

}  // namespace ferry
