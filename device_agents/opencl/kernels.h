// A program's source built for a device, by way of the cache of binaries on disk.

#pragma once

#include <string_view>

#include "device_agents/opencl/adapter.h"
#include "device_agents/runtime/program.h"

namespace ferry::opencl {

// Its functions throw Error.
class Kernels {
 public:
  // Refuses a kernel that does not fit the device or its launches.
  Kernels(const Adapter& adapter, cl_context context, const Program& program,
          std::string_view source);

  // Each has arguments of its own.
  Owned<cl_kernel> Make(const Program::Launch& launch) const;

 private:
  void RequireFits(const Program::Launch& launch) const;

  const Adapter& adapter_;
  const Program& program_;
  Owned<cl_program> built_;
};

}  // namespace ferry::opencl
