// Reading what a SPIR-V module asks of a device. Drivers do not check: given too much, they crash
// or compute nonsense.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ferry::vulkan {

struct ShaderNeeds {
  int64_t workgroup_size = 0;
  int64_t shared_bytes = 0;
  // One more than its highest binding.
  int64_t bindings = 0;
  bool float64 = false;
  bool int8_dot = false;
  // The number of a capability beyond Shader and those, if it declares one.
  std::optional<uint32_t> other_capability;
};

// None unless `code` is SPIR-V of at most version 1.3, made of whole instructions, with a size for
// its workgroups. It does not check that the code is valid.
std::optional<ShaderNeeds> ReadShaderNeeds(std::string_view code);

}  // namespace ferry::vulkan
