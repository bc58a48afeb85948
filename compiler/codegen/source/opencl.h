// The loop IR as OpenCL C 1.2.

#pragma once

#include <span>
#include <string>

#include "compiler/codegen/lower.h"

namespace ferry {

// One program, with each kernel under its name as device_agents/opencl/kernel_abi.h describes. It
// needs 64-bit integers, and cl_khr_fp64 if a kernel has float64 in it. An index has 32 bits.
std::string PrintOpenCl(std::span<const LoweredKernel> kernels);

}  // namespace ferry
