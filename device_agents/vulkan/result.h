// Errors that a Vulkan driver returns.

#pragma once

#include <volk.h>

#include "device_agents/gpu/driver.h"

namespace ferry::vulkan {

// Throws DriverError if `result` is a failure. `doing` follows "while": "taking memory".
void Check(VkResult result, const char* doing);

}  // namespace ferry::vulkan
