#include "device_agents/gpu/memory_pool.h"

#include <algorithm>

#include "device_agents/runtime/host_memory.h"

namespace ferry {

bool MemoryPool::Holds(const BlockLayout& layout) const {
  for (size_t i = 0; i < layout.block_bytes.size(); ++i) {
    if (i == blocks_.size() || blocks_[i].bytes < layout.block_bytes[i]) return false;
  }
  return true;
}

void MemoryPool::Grow(const BlockLayout& layout) {
  blocks_.resize(std::max(blocks_.size(), layout.block_bytes.size()));
  if (takes_host_memory_) {
    int64_t more = 0;
    for (size_t i = 0; i < layout.block_bytes.size(); ++i) {
      more += std::max<int64_t>(layout.block_bytes[i] - blocks_[i].bytes, 0);
    }
    RequireMemory(bytes() + more, bytes(), "the model's buffers");
  }
  for (size_t i = 0; i < layout.block_bytes.size(); ++i) {
    if (blocks_[i].bytes >= layout.block_bytes[i]) continue;
    // The old block and the new one might not fit together.
    blocks_[i] = {};
    blocks_[i] = {driver_.Allocate(use_, layout.block_bytes[i]), layout.block_bytes[i]};
  }
}

int64_t MemoryPool::bytes() const {
  int64_t total = 0;
  for (const Block& block : blocks_) total += block.bytes;
  return total;
}

}  // namespace ferry
