// Device memory, each allocation of which is one buffer.

#pragma once

#include <volk.h>

#include <bit>
#include <cstdint>
#include <span>

#include "device_agents/gpu/driver.h"
#include "device_agents/vulkan/context.h"

namespace ferry::vulkan {

// As GpuDriver::Allocate().
Allocation AllocateBuffer(const Context& context, MemoryUse use, int64_t bytes);

inline VkBuffer BufferOf(const Region& region) {
  return std::bit_cast<VkBuffer>(region.allocation);
}

void RecordCopies(const Context& context, VkCommandBuffer commands,
                  std::span<const Transfer> transfers);

}  // namespace ferry::vulkan
