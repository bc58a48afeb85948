// Memory planning for a GPU, whose allocations are slow to make, few, and of a bounded size.

#pragma once

#include <cstdint>
#include <vector>

#include "device_agents/runtime/arena.h"

namespace ferry {

// No GPU asks that the offset of a binding be a multiple of more than this.
inline constexpr int64_t kGpuAlignment = 256;

// An arena in several blocks. No buffer lies in two of them.
struct BlockLayout {
  struct Place {
    int block = 0;
    int64_t offset = 0;
  };

  // One for each buffer. That of an empty buffer means nothing.
  std::vector<Place> places;
  std::vector<int64_t> block_bytes;
};

// As LayOutArena(), with every buffer aligned and padded to kGpuAlignment. A block is larger than
// `block_limit` only if one buffer is.
BlockLayout LayOutBlocks(std::vector<ArenaBuffer> buffers, int64_t block_limit);

}  // namespace ferry
