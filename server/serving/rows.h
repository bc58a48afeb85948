// Batching: tensors are joined and cut along their first axis, whose slices are their rows.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/port.h"
#include "server/serving/request.h"

namespace ferry::serving {

// The rows that the inputs share. 0 if they share none, or one has been given in place of its
// default.
int64_t RowsOf(const std::vector<Port>& ports, std::span<const Tensor> inputs);

// Whether they differ in nothing but their count of rows.
bool CanJoin(const Request& a, const Request& b);

// Each part has all the inputs, and rows.
std::vector<Tensor> JoinRows(const std::vector<Port>& ports,
                             const std::vector<std::span<const Tensor>>& parts);

// Throws Error unless each has `total` rows. The results share their storage.
std::vector<Tensor> CutRows(std::span<const Tensor> tensors, int64_t first, int64_t count,
                            int64_t total);

}  // namespace ferry::serving
