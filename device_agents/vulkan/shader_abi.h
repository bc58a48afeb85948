// How the runtime dispatches a Vulkan kernel. This is part of the module format: a change here
// needs a new format version. The compiler's side of it is in compiler/codegen/source/.
//
// A kernel is a SPIR-V 1.3 compute shader with the entry point "main", whose workgroups have one
// axis. One workgroup runs one task. All its resources are in descriptor set 0:
//
//   binding 0      a uniform buffer of Launch.scalars as int32, four to an ivec4; always bound
//   binding 1 + i  a storage buffer: Launch.buffers[i], or its window
//   the next       a storage buffer of one uint32, only if Launch.errors is not empty; a kernel
//                  that meets a bad index clamps it, and stores here which error applies, from 1
//
// Tensors lie as they do on the host. Shaders reach them as 32-bit words or fours of words, so a
// binding's range is rounded up to 16 bytes, and narrower elements are stored with atomics.

#pragma once

#include <cstdint>

namespace ferry {

// The push constants.
struct ShaderConstants {
  // The task of workgroup 0, so that a launch can be cut into several dispatches.
  int32_t first_task;
};

}  // namespace ferry
