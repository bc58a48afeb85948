// Device memory, taken in a few large blocks that hold many buffers each. Functions here throw
// Error.

#pragma once

#include <volk.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device_agents/runtime/blocks.h"
#include "device_agents/vulkan/context.h"

namespace ferry::vulkan {

// Where a buffer starts.
struct Region {
  VkBuffer buffer = VK_NULL_HANDLE;
  int64_t offset = 0;
  // Null unless the memory is mapped, and then coherent.
  std::byte* data = nullptr;
};

// The blocks behind one BlockLayout at a time.
class MemoryPool {
 public:
  enum class Use : uint8_t {
    // Only the device touches it.
    kDevice,
    // Mapped, for the host to write and the device to read often.
    kUpload,
    // Mapped, for the host to read too.
    kExchange,
  };

  MemoryPool(const Context& context, Use use) : context_(context), use_(use) {}

  bool Holds(const BlockLayout& layout) const;
  // Replaces the blocks that are too small, which spoils their regions.
  void Grow(const BlockLayout& layout);

  Region At(BlockLayout::Place place) const;
  int64_t bytes() const;

 private:
  struct Block {
    Owned<VkDeviceMemory> memory;
    Owned<VkBuffer> buffer;
    int64_t bytes = 0;
    std::byte* data = nullptr;
  };

  Block MakeBlock(int64_t bytes) const;
  Owned<VkDeviceMemory> Allocate(const VkMemoryRequirements& needs) const;

  const Context& context_;
  Use use_;
  std::vector<Block> blocks_;
};

}  // namespace ferry::vulkan
