// A test double of the CUDA driver, built as a libcuda.so.1. Device memory is host memory, and a
// stream does its work only when it is waited for. Any misuse of the API that it notices, leaks
// included, aborts the process with a message.
//
// To put it behind the back end, link ferry_fake_cuda and call LoadFakeDriver() before anything
// looks for CUDA devices; for a child process, put FERRY_FAKE_CUDA_FOLDER in LD_LIBRARY_PATH. Do
// neither in a process that is to use a real NVIDIA GPU, even by way of Vulkan or OpenCL.

#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::fake_cuda {

struct KernelLaunch {
  // All of the module's text.
  std::string_view ptx;
  std::string_view entry;
  // Both have one axis.
  uint32_t blocks = 0;
  uint32_t threads = 0;
  // The value of each of the entry's parameters, of the size that it declares.
  std::span<const void* const> parameters;
  // Every allocation of device memory. Its addresses are the host's.
  std::span<const std::span<std::byte>> memory;
};

// Runs the kernels of test_kernels.ptx.
void RunTestKernel(const KernelLaunch& launch);

struct Gpu {
  std::string name = "Fake H100";
  int architecture = 90;
  bool integrated = false;
};

// What tests may change and watch, between calls to the driver.
struct FakeDriver {
  // What running a kernel means. To throw is to fault, which prints the message and spoils the
  // context: from then on its calls give CUDA_ERROR_ILLEGAL_ADDRESS.
  std::function<void(const KernelLaunch&)> run_kernel;
  // Whether a context works again once its last share is released. CUDA promises only that a new
  // process will.
  bool recovers = false;
  std::vector<Gpu> gpus = {{}};
  int max_kernel_threads = 1024;
  // Given each call that makes or does something. A CUresult other than 0 is returned in its place.
  std::function<int(const std::string& function)> intercept;

  // By the function's name, without any suffix.
  std::map<std::string, int> calls;
  // In the primary contexts, of which no object can outlive the last.
  int shares = 0;
};

// On the device's clock, by which events are timed.
inline constexpr int kKernelMicroseconds = 250;
inline constexpr int kCopyMicroseconds = 100'000;

// The loader knows a library by its SONAME, so the back end finds this one once it is open.
inline FakeDriver& LoadFakeDriver(const std::string& folder = FERRY_FAKE_CUDA_FOLDER) {
  void* library = dlopen((folder + "/libcuda.so.1").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  if (library != dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    throw std::runtime_error("this process has already loaded another CUDA driver");
  }
  return *reinterpret_cast<FakeDriver* (*)()>(dlsym(library, "FerryFakeDriver"))();
}

}  // namespace ferry::fake_cuda
