// How the runtime calls a CUDA kernel. This is part of the module format: a change here needs a new
// format version. The compiler's side of it is in compiler/codegen/llvm/.
//
// The code blob is the PTX of all kernels, with no final NUL. Each is an entry named Kernel.name. A
// task is one block, of one axis and Kernel.threads threads. The parameters are, in order:
//
//   .u64  the address of each of Launch.buffers
//   .u64  the address of one u32, only if Launch.errors is not empty; a kernel that meets a bad
//         index clamps it, and stores here which error applies, from 1
//   .u32  the task of block 0, so that a launch can be cut up
//   .u32  each of Launch.scalars, which is signed
//
// Tensors lie as they do on the host. An address is a multiple of 256, and the memory there is
// padded to a multiple of 16 bytes, and to at least 16. A launch has no windows, and shared memory
// is static.

#pragma once

#include <array>

namespace ferry::cuda {

// A variant requires one feature "sm_NN" of these. PTX runs on all later GPUs, so a device has each
// that is at most its own compute capability.
inline constexpr std::array kArchitectures = {53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90};

// Of one kernel, its error word included.
inline constexpr int kMaxBindings = 24;
inline constexpr int kMaxSharedBytes = 48 << 10;

}  // namespace ferry::cuda
