// Opening the Vulkan loader, and learning what its physical devices can do.

#pragma once

#include <volk.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "device_agents/runtime/plan.h"
#include "proto/device.pb.h"

namespace ferry::vulkan {

// A physical device, as the back end is to use it. Nothing else asks the driver for these facts, so
// lowering one here makes the back end keep to it.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  std::string name;
  proto::GpuDescription gpu;
  // Differs between any two devices or drivers that cannot share a pipeline cache.
  std::string identity;

  uint32_t queue_family = 0;
  // 0 if the queue has no timestamps.
  uint32_t timestamp_bits = 0;
  double nanoseconds_per_tick = 0;
  // In one dispatch.
  int64_t max_workgroups = 0;
  // What a slow device of its type does.
  Pace pace;

  VkPhysicalDeviceMemoryProperties memory{};
  int64_t max_allocation_bytes = 0;
  // The device works in the host's memory, so nothing need be staged.
  bool shares_memory = false;

  // Gives a logical device its functions. Tests wrap it to watch calls and to make them fail.
  std::function<void(VolkDeviceTable*, VkDevice)> load_functions = volkLoadDeviceTable;
};

struct Adapters {
  // Discrete GPUs first and software last, with FERRY_VULKAN_LIMITS applied.
  std::vector<Adapter> usable;
  // As FoundDevices::notes, without the kind.
  std::vector<std::string> notes;
};

// The first call opens the loader and its drivers, which stay until the process ends.
Adapters FindAdapters();

}  // namespace ferry::vulkan
