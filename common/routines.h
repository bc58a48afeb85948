// The serial operators, which no kernel computes. They run on the CPU of any device, and in the
// compiler for constants.
//
//   extent               an int64 n as an empty uint8[n,0], which makes it a size
//   nonzero              bools as the int64[rank,count] positions of those that are true
//   top_indices          (x[...,n], k; largest) the positions of the first k of each row, in order
//   unique_rows          (x[n,m]; sorted) the first place of each distinct row, which of those each
//                        row is, and their counts
//   non_max_suppression  (boxes, scores, most, overlap, least score; centred) as ONNX's
//   determinant          of each matrix of x[...,n,n]

#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/tensor.h"

namespace ferry {

// Calls `check` now and then, which may throw to stop it. Throws Error.
std::vector<Tensor> RunRoutine(
    std::string_view name, std::span<const Tensor> inputs, std::span<const int64_t> parameters,
    absl::FunctionRef<void()> check = [] {});

}  // namespace ferry
