// How the runtime calls an OpenCL kernel. This is part of the module format: a change here needs a
// new format version. The compiler's side of it is in compiler/codegen/source/.
//
// The code blob is the OpenCL C 1.2 source of all kernels, each named Kernel.name. A task is one
// work-group, of one axis and Kernel.threads work-items. The arguments are, in order:
//
//   global uchar* base, uint offset   for each of Launch.buffers, which starts `offset` bytes after
//                                     `base`; several may have one base
//   global uchar* base, uint offset   of one uint, only if Launch.errors is not empty; a kernel
//                                     that meets a bad index clamps it, and stores here which error
//                                     applies, from 1
//   int first_task                    the task of work-group 0, so that a launch can be cut up
//   int                               for each of Launch.scalars
//
// Tensors lie as they do on the host. An offset is a multiple of 256, and the memory there is
// padded to a multiple of 16 bytes, and to at least 16. A launch has no windows. Kernels may use
// 64-bit integers, and double if they require the feature "float64".

#pragma once

namespace ferry::opencl {

inline constexpr const char* kBuildOptions = "-cl-std=CL1.2";
// Added where the device has it.
inline constexpr const char* kExactDivisionOption = "-cl-fp32-correctly-rounded-divide-sqrt";

// Of one kernel, its error word included.
inline constexpr int kMaxBindings = 24;

}  // namespace ferry::opencl
