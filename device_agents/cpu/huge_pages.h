// Memory for weights and arenas. Kernels stream through both, so huge pages spare them TLB misses.

#pragma once

#include <cstdint>

#include "common/bytes.h"

namespace ferry {

// Uninitialised memory, in transparent huge pages if it is large and the system grants them. Throws
// Error if it cannot be mapped.
Bytes AllocateHugePages(int64_t bytes);

}  // namespace ferry
