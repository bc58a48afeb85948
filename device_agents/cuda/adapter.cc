#include "device_agents/cuda/adapter.h"

#include <algorithm>
#include <array>
#include <string>

#include "device_agents/cuda/kernel_abi.h"

namespace ferry::cuda {
namespace {

constexpr const char* kListing = "listing devices";

// That of a Jetson Nano, which is far quicker than the slowest integrated GPUs.
constexpr Pace kJetsonPace{.flops = 100, .bytes = 15};

int Attribute(const Adapter& adapter, DeviceAttribute attribute) {
  int value = 0;
  adapter.api.Check(adapter.api.cuDeviceGetAttribute(&value, attribute, adapter.handle), kListing);
  return value;
}

void SetArchitectures(Adapter& adapter) {
  const int major = Attribute(adapter, DeviceAttribute::kComputeCapabilityMajor);
  const int minor = Attribute(adapter, DeviceAttribute::kComputeCapabilityMinor);
  for (const int architecture : kArchitectures) {
    if (architecture > (10 * major) + minor) break;
    adapter.gpu.add_features(absl::StrFormat("sm_%d", architecture));
    adapter.target = absl::StrFormat("cuda:sm_%d", architecture);
  }
  if (adapter.target.empty()) {
    Fail("%s is left out: it is sm_%d%d, and sm_%d is the oldest that works", adapter.name, major,
         minor, kArchitectures.front());
  }
}

Adapter MakeAdapter(const Api& api, int ordinal) {
  Adapter adapter;
  adapter.api = api;
  adapter.kind = "cuda";
  api.Check(api.cuDeviceGet(&adapter.handle, ordinal), kListing);
  std::array<char, 256> name{};
  api.Check(api.cuDeviceGetName(name.data(), name.size() - 1, adapter.handle), kListing);
  adapter.name = name.data();
  int version = 0;
  api.Check(api.cuDriverGetVersion(&version), kListing);
  adapter.gpu.set_driver(absl::StrFormat("CUDA %d.%d", version / 1000, version % 1000 / 10));

  const bool integrated = Attribute(adapter, DeviceAttribute::kIntegrated) != 0;
  adapter.SetType(integrated ? GpuAdapter::Type::kIntegrated : GpuAdapter::Type::kDiscrete);
  if (integrated) adapter.pace = kJetsonPace;
  adapter.SetAllocationLimit(UINT64_MAX);
  adapter.max_workgroups = Attribute(adapter, DeviceAttribute::kMaxGridDimX);
  adapter.gpu.set_fast_shared_memory(true);
  adapter.gpu.add_features(kFloat64Feature);
  SetArchitectures(adapter);

  proto::GpuLimits& limits = *adapter.gpu.mutable_limits();
  limits.set_workgroup_size(Attribute(adapter, DeviceAttribute::kMaxThreadsPerBlock));
  limits.set_shared_bytes(
      std::min(Attribute(adapter, DeviceAttribute::kMaxSharedMemoryPerBlock), kMaxSharedBytes));
  limits.set_bindings(kMaxBindings);
  return adapter;
}

}  // namespace

Adapters<Adapter> FindAdapters() {
  return CollectAdapters<Adapter>([](const auto& add) {
    const Api api = Api::Load();
    int count = 0;
    api.Check(api.cuDeviceGetCount(&count), kListing);
    if (count == 0) Fail("the driver found no GPU");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      add([&] { return MakeAdapter(api, ordinal); });
    }
  });
}

}  // namespace ferry::cuda
