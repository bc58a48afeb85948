#include "device_agents/opencl/adapter.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "device_agents/opencl/kernel_abi.h"

namespace ferry::opencl {
namespace {

// The loader's CL_PLATFORM_NOT_FOUND_KHR.
constexpr cl_int kNoPlatform = -1001;
// A device may claim more, and then deny it to any kernel that needs many registers.
constexpr size_t kMaxWorkgroupSize = 256;
// A pointer and an offset, with the padding that a driver may put after them.
constexpr size_t kBindingArgumentBytes = 16;

std::vector<cl_platform_id> Platforms(const Api& api) {
  cl_uint count = 0;
  const cl_int counted = api.clGetPlatformIDs(0, nullptr, &count);
  if (counted == kNoPlatform || (counted == CL_SUCCESS && count == 0)) {
    Fail("no driver was found; install the GPU's (or, to run on the CPU, pocl-opencl-icd)");
  }
  Check(counted, "listing devices");
  std::vector<cl_platform_id> platforms(count);
  Check(api.clGetPlatformIDs(count, platforms.data(), nullptr), "listing devices");
  return platforms;
}

std::string NameOf(const Api& api, cl_platform_id platform) {
  return Query<std::string>(api.clGetPlatformInfo, platform, CL_PLATFORM_NAME);
}

std::vector<cl_device_id> DevicesOf(const Api& api, cl_platform_id platform) {
  cl_uint count = 0;
  const cl_int counted = api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (counted == CL_DEVICE_NOT_FOUND || (counted == CL_SUCCESS && count == 0)) {
    Fail("the driver \"%s\" found no device", NameOf(api, platform));
  }
  Check(counted, "listing devices");
  std::vector<cl_device_id> devices(count);
  Check(api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr),
        "listing devices");
  return devices;
}

template <typename Value>
Value Info(const Adapter& adapter, cl_device_info what) {
  return Query<Value>(adapter.api.clGetDeviceInfo, adapter.handle, what);
}

std::string Text(const Adapter& adapter, cl_device_info what) {
  return std::string(absl::StripAsciiWhitespace(Info<std::string>(adapter, what)));
}

void RequireUsable(const Adapter& adapter) {
  const auto lacks = [&](const char* what) { Fail("%s is left out: it %s", adapter.name, what); };
  // "OpenCL 1.2 pocl", and "OpenCL C 1.2 pocl". Only the first can be asked of OpenCL 1.0.
  if (Text(adapter, CL_DEVICE_VERSION) < "OpenCL 1.2" ||
      Text(adapter, CL_DEVICE_OPENCL_C_VERSION) < "OpenCL C 1.2") {
    lacks("lacks OpenCL C 1.2; upgrade its driver");
  }
  if (!Info<cl_bool>(adapter, CL_DEVICE_AVAILABLE)) lacks("is not available");
  if (!Info<cl_bool>(adapter, CL_DEVICE_COMPILER_AVAILABLE)) lacks("has no compiler");
  if (!Info<cl_bool>(adapter, CL_DEVICE_ENDIAN_LITTLE)) lacks("is big-endian");
  if (Text(adapter, CL_DEVICE_PROFILE) != "FULL_PROFILE" &&
      !absl::StrContains(Text(adapter, CL_DEVICE_EXTENSIONS), "cles_khr_int64")) {
    lacks("has no 64-bit integers");
  }
}

GpuAdapter::Type TypeOf(const Adapter& adapter) {
  const auto type = Info<cl_device_type>(adapter, CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_CPU) return GpuAdapter::Type::kSoftware;
  if (!(type & CL_DEVICE_TYPE_GPU)) return GpuAdapter::Type::kOther;
  return Info<cl_bool>(adapter, CL_DEVICE_HOST_UNIFIED_MEMORY) ? GpuAdapter::Type::kIntegrated
                                                               : GpuAdapter::Type::kDiscrete;
}

void Describe(Adapter& adapter) {
  adapter.SetType(TypeOf(adapter));
  adapter.SetAllocationLimit(Info<cl_ulong>(adapter, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  proto::GpuDescription& gpu = adapter.gpu;
  gpu.set_driver(NameOf(adapter.api, adapter.platform) + " " + Text(adapter, CL_DRIVER_VERSION));
  gpu.set_fast_shared_memory(!gpu.software() && Info<cl_device_local_mem_type>(
                                                    adapter, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL);
  if (Info<cl_device_fp_config>(adapter, CL_DEVICE_DOUBLE_FP_CONFIG) != 0) {
    gpu.add_features(kFloat64Feature);
  }

  proto::GpuLimits& limits = *gpu.mutable_limits();
  // One for each axis, of which devices have three.
  const auto axes = Info<std::array<size_t, 16>>(adapter, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  limits.set_workgroup_size(
      std::min({Info<size_t>(adapter, CL_DEVICE_MAX_WORK_GROUP_SIZE), axes[0], kMaxWorkgroupSize}));
  limits.set_shared_bytes(
      std::min<cl_ulong>(Info<cl_ulong>(adapter, CL_DEVICE_LOCAL_MEM_SIZE), INT32_MAX));
  // A quarter is left for the scalars.
  const size_t argument_bytes = Info<size_t>(adapter, CL_DEVICE_MAX_PARAMETER_SIZE) / 4 * 3;
  limits.set_bindings(std::min<size_t>(argument_bytes / kBindingArgumentBytes, kMaxBindings));
}

Adapter MakeAdapter(const Api& api, cl_platform_id platform, cl_device_id device) {
  Adapter adapter;
  adapter.api = api;
  adapter.platform = platform;
  adapter.handle = device;
  adapter.kind = adapter.target = "opencl";
  adapter.name = Text(adapter, CL_DEVICE_NAME);
  RequireUsable(adapter);
  Describe(adapter);
  // A device may count its work-items in 32 bits.
  adapter.max_workgroups = INT32_MAX / kMaxWorkgroupSize;
  adapter.build_options = kBuildOptions;
  if (Info<cl_device_fp_config>(adapter, CL_DEVICE_SINGLE_FP_CONFIG) &
      CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) {
    absl::StrAppendFormat(&adapter.build_options, " %s", kExactDivisionOption);
  }
  adapter.identity = absl::StrFormat("%s\n%s\n%s\n%s\n", adapter.name, adapter.gpu.driver(),
                                     Text(adapter, CL_DEVICE_VERSION), adapter.build_options);
  return adapter;
}

}  // namespace

Adapters<Adapter> FindAdapters() {
  return CollectAdapters<Adapter>([](const auto& add) {
    // PoCL compiles every kernel to give a program's binary. Left to itself, it would then compile
    // each again inside the first run, against that run's timeout.
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", /*overwrite=*/0);
    const Api api = Api::Load();
    for (cl_platform_id platform : Platforms(api)) {
      const auto devices = Catch([&] { return DevicesOf(api, platform); });
      if (!devices.ok()) {
        add([&]() -> Adapter { Fail("%s", devices.status().message()); });
        continue;
      }
      for (cl_device_id device : *devices) add([&] { return MakeAdapter(api, platform, device); });
    }
  });
}

}  // namespace ferry::opencl
