// Opening the Vulkan loader, and learning what its physical devices can do.

#pragma once

#include <volk.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "device_agents/gpu/adapter.h"

namespace ferry::vulkan {

struct Adapter final : GpuAdapter {
  std::unique_ptr<GpuDriver> Open(const Program& program, std::string_view code) const override;

  VkPhysicalDevice handle = VK_NULL_HANDLE;
  // Differs between any two devices or drivers that cannot share a pipeline cache.
  std::string identity;

  uint32_t queue_family = 0;
  // 0 if the queue has no timestamps.
  uint32_t timestamp_bits = 0;
  double nanoseconds_per_tick = 0;
  VkPhysicalDeviceMemoryProperties memory{};

  // Gives a logical device its functions. Tests wrap it to watch calls and to make them fail.
  std::function<void(VolkDeviceTable*, VkDevice)> load_functions = volkLoadDeviceTable;
};

// With FERRY_VULKAN_LIMITS applied. The first call opens the loader and its drivers, which stay
// until the process ends.
Adapters<Adapter> FindAdapters();

}  // namespace ferry::vulkan
