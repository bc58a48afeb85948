#include "device_agents/gpu/adapter.h"

#include "device_agents/runtime/blocks.h"

namespace ferry {

void GpuAdapter::SetType(Type value) {
  type = value;
  gpu.set_software(type == Type::kSoftware);
}

void GpuAdapter::SetAllocationLimit(uint64_t bytes) {
  max_allocation_bytes = static_cast<int64_t>(std::min<uint64_t>(bytes, kMaxBufferBytes + 1));
  gpu.mutable_limits()->set_binding_bytes(std::min(max_allocation_bytes, kMaxBufferBytes) /
                                          kGpuAlignment * kGpuAlignment);
}

bool GpuAdapter::has_float64() const {
  return std::ranges::count(gpu.features(), kFloat64Feature) > 0;
}

// A Raspberry Pi's is the slow integrated GPU.
Pace GpuAdapter::pace() const {
  switch (type) {
    case Type::kDiscrete: return {.flops = 500, .bytes = 50};
    case Type::kSoftware: return {.flops = 4, .bytes = 1};
    default: return {.flops = 10, .bytes = 4};
  }
}

}  // namespace ferry
