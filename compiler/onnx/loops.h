// Building loops, for Loop, Scan and the recurrent layers.

#pragma once

#include <functional>

#include "compiler/onnx/scope.h"

namespace ferry::onnx_import {

// What one trip gives. With no `goes_on`, only the count of trips ends the loop.
struct Trip {
  Values carried, rows;
  Value goes_on;
};

// Adds one trip to `scope`, in which it must capture what it takes from outside. It may be called
// several times. `trip` is an int64 scalar.
using LoopBody = std::function<Trip(Scope& scope, Value trip, const Values& carried)>;

// Both return the carried values, and then the stack of each row. `trips` is an int64 scalar, and
// `starts` a bool scalar or nothing.
Values BuildLoop(Scope& scope, Value trips, Value starts, const Values& initial,
                 const LoopBody& body);
Values Repeat(Scope& scope, const Size& trips, const Values& initial, const LoopBody& body);

// Writes out each trip in `scope` itself, so the carried values may be sequences. Whether each trip
// goes on must be known when compiling.
Values Unroll(Scope& scope, int64_t trips, Values carried, const LoopBody& body);

// The slice that a trip takes along the first axis of `x`, which is from outside.
Value RowOf(Scope& scope, Value x, Value trip);

}  // namespace ferry::onnx_import
