// How the runtime calls a CPU kernel. This is part of the module format: a change here needs a new
// format version. The compiler's side of it is in compiler/codegen/llvm/.

#pragma once

#include <cstdint>

namespace ferry {

// Runs the tasks from `begin` up to `end` of one launch. Disjoint ranges may run at the same time.
//
//   buffers  one for each of Launch.buffers, each aligned at least to its element
//   scalars  the values of Launch.scalars
//   scratch  Launch.scratch_bytes for this thread alone, aligned to 64. Its first 8 bytes are 0
//            when the launch starts, and the rest unknown; all keep their values between its calls
//   error    shared by all threads; a kernel that meets a bad index clamps it, and stores here
//            which of Launch.errors applies, counting from 1
using KernelFunction = void (*)(void* const* buffers, const int64_t* scalars, int64_t begin,
                                int64_t end, void* scratch, uint32_t* error);

}  // namespace ferry
