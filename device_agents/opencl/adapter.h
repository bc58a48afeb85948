// Finding the devices of every OpenCL platform, and learning what they can do.

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "device_agents/gpu/adapter.h"
#include "device_agents/opencl/api.h"

namespace ferry::opencl {

struct Adapter final : GpuAdapter {
  std::unique_ptr<GpuDriver> Open(const Program& program, std::string_view code) const override;

  // Tests replace functions here, to watch calls and to make them fail.
  Api api;
  cl_platform_id platform = nullptr;
  cl_device_id handle = nullptr;
  std::string build_options;
  // Differs between any two devices or drivers that cannot share a built program.
  std::string identity;
};

// The first call opens the loader and its drivers, which stay until the process ends.
Adapters<Adapter> FindAdapters();

}  // namespace ferry::opencl
