// Memory for weights and arenas. Kernels stream through both, so huge pages spare them TLB misses.

#pragma once

#include <cstdint>

#include "common/bytes.h"

namespace ferry {

// Uninitialised memory, in transparent huge pages if it is large and the system grants them. Throws
// Error if it cannot be mapped.
Bytes AllocateHugePages(int64_t bytes);

// Throws Error, with both counts, if `needed` bytes are more than the process can still take plus
// the `reusable` bytes that it would give up. Linux would lend them, and later kill the process.
void RequireMemory(int64_t needed, int64_t reusable, const char* purpose);

}  // namespace ferry
