// What a Vulkan device can be asked to run. All else is refused here, before a driver sees it.

#pragma once

#include <cstdint>
#include <string_view>

#include "device_agents/runtime/plan.h"
#include "device_agents/runtime/program.h"
#include "device_agents/vulkan/adapter.h"

namespace ferry::vulkan {

// Shaders index with int32.
inline constexpr int64_t kMaxBufferBytes = INT32_MAX;

// The feature of a GpuDescription.
inline constexpr const char* kFloat64 = "float64";
bool HasFloat64(const proto::GpuDescription& gpu);

// The storage buffers of a launch: its arguments, and any error word.
uint32_t StorageBindings(const Program::Launch& launch);

// The bytes of a buffer that an argument's binding covers.
struct Binding {
  int64_t offset = 0;
  // A multiple of kBindingGrain, and never 0.
  int64_t bytes = 0;
};
Binding BindingOf(const Program::Launch& launch, size_t argument, int64_t buffer_bytes);

// Each throws Error, which names the node. The first checks all that needs no input.
void RequireSupported(const Adapter& adapter, const Program& program, std::string_view code);
void RequireSupported(const Adapter& adapter, const Program& program, const Plan& plan);

}  // namespace ferry::vulkan
