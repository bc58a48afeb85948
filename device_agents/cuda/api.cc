#include "device_agents/cuda/api.h"

#include "device_agents/gpu/driver.h"
#include "device_agents/gpu/library.h"

namespace ferry::cuda {

Api Api::Load() {
  if (sizeof(void*) != sizeof(Address)) Fail("it needs a 64-bit build of TensorFerry");
  const DriverLibrary library("libcuda.so.1", "the NVIDIA driver",
                              "install it, or in a container pass --gpus all");
  Api api;
#define FERRY_FIND(name, suffix, ...) library.Find(api.name, {#name #suffix});
  FERRY_CUDA_STABLE_FUNCTIONS(FERRY_FIND)
#undef FERRY_FIND
#define FERRY_FIND(name, suffix, ...) library.Find(api.name, {#name #suffix, #name});
  FERRY_CUDA_RENEWED_FUNCTIONS(FERRY_FIND)
#undef FERRY_FIND
  if (const Result result = api.cuInit(0); result != Result::kSuccess) {
    Fail("the driver %s; check that nvidia-smi works, and CUDA_VISIBLE_DEVICES",
         result == Result::kNoDevice ? "found no GPU" : "cannot start: " + api.Describe(result));
  }
  return api;
}

std::string Api::Describe(Result result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (cuGetErrorName(result, &name) != Result::kSuccess ||
      cuGetErrorString(result, &meaning) != Result::kSuccess) {
    return absl::StrFormat("error %d", static_cast<uint32_t>(result));
  }
  return absl::StrFormat("%s (%s)", name, meaning);
}

void Api::Check(Result result, const char* doing) const {
  if (result == Result::kSuccess) return;
  if (result == Result::kOutOfMemory) throw OutOfDeviceMemory("CUDA", doing);
  // Each release adds to the errors that spoil a process for good, so any other may be one.
  throw DriverError(absl::StatusCode::kAborted,
                    absl::StrFormat("the CUDA driver failed with %s while %s; try again, and if "
                                    "that fails too, in a new process, as a kernel's fault can "
                                    "leave CUDA unusable in its own",
                                    Describe(result), doing));
}

}  // namespace ferry::cuda
