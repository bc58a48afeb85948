#include "device_agents/vulkan/result.h"

namespace ferry::vulkan {

void Check(VkResult result, const char* doing) {
  if (result >= VK_SUCCESS) return;
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
    case VK_ERROR_TOO_MANY_OBJECTS: throw OutOfDeviceMemory("Vulkan", doing);
    case VK_ERROR_DEVICE_LOST:
      throw DriverError(absl::StatusCode::kUnavailable,
                        absl::StrFormat("the Vulkan device was lost while %s, as happens when its "
                                        "driver resets it; try again",
                                        doing));
    default:
      throw DriverError(absl::StatusCode::kInternal,
                        absl::StrFormat("the Vulkan driver failed with VkResult %d while %s",
                                        static_cast<int>(result), doing));
  }
}

}  // namespace ferry::vulkan
