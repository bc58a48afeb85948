// Finding the CUDA driver's devices, and learning what they can do.

#pragma once

#include <memory>
#include <string_view>

#include "device_agents/cuda/api.h"
#include "device_agents/gpu/adapter.h"

namespace ferry::cuda {

struct Adapter final : GpuAdapter {
  std::unique_ptr<GpuDriver> Open(const Program& program, std::string_view code) const override;

  Api api;
  DeviceId handle = 0;
};

// The first call opens the driver, which stays until the process ends. It makes no context.
Adapters<Adapter> FindAdapters();

}  // namespace ferry::cuda
