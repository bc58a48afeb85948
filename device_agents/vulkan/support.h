// What Vulkan asks of a program beyond gpu/support.h.

#pragma once

#include <cstdint>
#include <string_view>

#include "device_agents/runtime/program.h"
#include "device_agents/vulkan/adapter.h"

namespace ferry::vulkan {

// The bytes of a buffer that an argument's binding covers.
struct Binding {
  int64_t offset = 0;
  // A multiple of kBindingGrain, and never 0.
  int64_t bytes = 0;
};
Binding BindingOf(const Program::Launch& launch, size_t argument, int64_t buffer_bytes);

// Throws Error, which names the node, unless each shader suits the device and its launches.
void RequireShaders(const Adapter& adapter, const Program& program, std::string_view code);

}  // namespace ferry::vulkan
