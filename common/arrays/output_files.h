// The --output flag: saving a run's outputs, or else summing them up. These throw Error.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/file.h"
#include "common/tensor.h"

namespace ferry {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// Element `i` in row-major order: its value, with so many digits of a float, and its place:
// "[0,7]".
std::string FormatElement(const Tensor& tensor, int64_t i, int digits = 6);
std::string FormatPosition(const Dims& dims, int64_t i);

// Refuses, before the work is done, an output that cannot be written or that is the model itself.
void CheckOutput(const std::string& path, const std::string& model);
// Refuses a .npy file for several outputs.
void CheckOutputCount(const std::string& path, size_t count);

// Writes a .npy file if the path ends so, and otherwise a .npz archive. The caller commits it.
AtomicFile WriteOutputs(NamedTensors outputs, const std::string& path);

// A line for each: its name, type and shape and, if `values`, its first values, range and mean.
std::string DescribeOutputs(const NamedTensors& outputs, bool values);

}  // namespace ferry
