#include "device_agents/gpu/adapter.h"

#include "device_agents/runtime/blocks.h"

namespace ferry {

void GpuAdapter::SetType(Type value) {
  type = value;
  gpu.set_software(type == Type::kSoftware);
  switch (type) {
    case Type::kDiscrete: pace = {.flops = 500, .bytes = 50}; break;
    case Type::kSoftware: pace = {.flops = 4, .bytes = 1}; break;
    // A Raspberry Pi's is the slow integrated GPU.
    default: pace = {.flops = 10, .bytes = 4};
  }
}

void GpuAdapter::SetAllocationLimit(uint64_t bytes) {
  max_allocation_bytes = static_cast<int64_t>(std::min<uint64_t>(bytes, kMaxBufferBytes + 1));
  gpu.mutable_limits()->set_binding_bytes(std::min(max_allocation_bytes, kMaxBufferBytes) /
                                          kGpuAlignment * kGpuAlignment);
}

bool GpuAdapter::Has(std::string_view feature) const {
  return std::ranges::count(gpu.features(), feature) > 0;
}

}  // namespace ferry
