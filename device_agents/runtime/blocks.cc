#include "device_agents/runtime/blocks.h"

#include <algorithm>

namespace ferry {

BlockLayout LayOutBlocks(std::vector<ArenaBuffer> buffers, int64_t block_limit) {
  for (ArenaBuffer& buffer : buffers) buffer.bytes = AlignBytes(buffer.bytes, kGpuAlignment);
  BlockLayout layout{.places = std::vector<BlockLayout::Place>(buffers.size())};
  // Each round keeps the start of an arena as a block, and lays out the rest again.
  while (std::ranges::any_of(buffers, &ArenaBuffer::bytes)) {
    const ArenaLayout arena = LayOutArena(buffers);
    const int block = static_cast<int>(layout.block_bytes.size());
    int64_t& block_bytes = layout.block_bytes.emplace_back();
    for (size_t i = 0; i < buffers.size(); ++i) {
      const int64_t offset = arena.offsets[i];
      const int64_t end = offset + buffers[i].bytes;
      if (end == offset || (end > block_limit && offset > 0)) continue;
      layout.places[i] = {block, offset};
      block_bytes = std::max(block_bytes, end);
      buffers[i].bytes = 0;
    }
  }
  return layout;
}

}  // namespace ferry
