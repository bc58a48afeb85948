// Errors that a Vulkan driver returns.

#pragma once

#include <volk.h>

#include "common/status.h"

namespace ferry::vulkan {

// After one, the logical device is not to be trusted.
class DriverError : public Error {
 public:
  using Error::Error;
};

// Throws DriverError if `result` is a failure. `doing` follows "while": "taking memory".
void Check(VkResult result, const char* doing);

}  // namespace ferry::vulkan
