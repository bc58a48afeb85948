// Device memory, taken in a few large blocks that hold many buffers each.

#pragma once

#include <cstdint>
#include <vector>

#include "device_agents/gpu/adapter.h"
#include "device_agents/gpu/driver.h"
#include "device_agents/runtime/blocks.h"

namespace ferry {

// The blocks behind one BlockLayout at a time.
class MemoryPool {
 public:
  MemoryPool(const GpuAdapter& adapter, GpuDriver& driver, MemoryUse use)
      : driver_(driver),
        use_(use),
        takes_host_memory_(adapter.takes_host_memory() || use != MemoryUse::kDevice) {}

  bool Holds(const BlockLayout& layout) const;
  // Replaces the blocks that are too small, which spoils their regions. Throws Error.
  void Grow(const BlockLayout& layout);

  Region At(BlockLayout::Place place) const {
    return blocks_[place.block].memory.start + place.offset;
  }
  int64_t bytes() const;

 private:
  struct Block {
    Allocation memory;
    int64_t bytes = 0;
  };

  GpuDriver& driver_;
  MemoryUse use_;
  bool takes_host_memory_;
  std::vector<Block> blocks_;
};

}  // namespace ferry
