// The functions of OpenCL 1.2 that the back end calls, their errors, and ownership of what they
// make.

#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

#include "device_agents/gpu/driver.h"

#define FERRY_OPENCL_FUNCTIONS(X) \
  X(clBuildProgram)               \
  X(clCreateBuffer)               \
  X(clCreateCommandQueue)         \
  X(clCreateContext)              \
  X(clCreateKernel)               \
  X(clCreateProgramWithBinary)    \
  X(clCreateProgramWithSource)    \
  X(clEnqueueNDRangeKernel)       \
  X(clEnqueueReadBuffer)          \
  X(clEnqueueWriteBuffer)         \
  X(clFinish)                     \
  X(clFlush)                      \
  X(clGetDeviceIDs)               \
  X(clGetDeviceInfo)              \
  X(clGetEventProfilingInfo)      \
  X(clGetKernelInfo)              \
  X(clGetKernelWorkGroupInfo)     \
  X(clGetPlatformIDs)             \
  X(clGetPlatformInfo)            \
  X(clGetProgramBuildInfo)        \
  X(clGetProgramInfo)             \
  X(clReleaseCommandQueue)        \
  X(clReleaseContext)             \
  X(clReleaseEvent)               \
  X(clReleaseKernel)              \
  X(clReleaseMemObject)           \
  X(clReleaseProgram)             \
  X(clSetKernelArg)               \
  X(clWaitForEvents)

namespace ferry::opencl {

struct Api {
  // Opens the loader. Throws Error, with the cure, if there is none.
  static Api Load();

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `name`.
#define FERRY_DECLARE(name) decltype(&::name) name = nullptr;
  FERRY_OPENCL_FUNCTIONS(FERRY_DECLARE)
#undef FERRY_DECLARE
};

// Throws DriverError if `result` is a failure. `doing` follows "while": "taking memory".
void Check(cl_int result, const char* doing);

template <typename Handle>
struct Releaser {
  cl_int (*release)(Handle);
  void operator()(Handle handle) const { release(handle); }
};
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle>>;

// Calls one of the clCreate functions, whose last argument receives the result.
template <typename Function, typename Handle, typename... Arguments>
Owned<Handle> Create(const char* doing, Function create, cl_int (*release)(Handle),
                     Arguments... arguments) {
  cl_int result = CL_SUCCESS;
  Owned<Handle> made(create(arguments..., &result), {release});
  Check(result, doing);
  return made;
}

// Calls one of the clGet...Info functions, without its last three arguments. A std::string is text.
template <typename Value, typename Function, typename... Arguments>
Value Query(Function get, Arguments... arguments) {
  constexpr const char* kDoing = "answering a query";
  Value value{};
  if constexpr (std::is_same_v<Value, std::string>) {
    size_t bytes = 0;
    Check(get(arguments..., 0, nullptr, &bytes), kDoing);
    value.resize(bytes + 1);
    Check(get(arguments..., value.size(), value.data(), nullptr), kDoing);
    value.resize(value.find('\0'));
  } else {
    Check(get(arguments..., sizeof(value), &value, nullptr), kDoing);
  }
  return value;
}

}  // namespace ferry::opencl
