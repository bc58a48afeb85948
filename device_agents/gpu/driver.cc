#include "device_agents/gpu/driver.h"

namespace ferry {

DriverError OutOfDeviceMemory(const char* api, const char* doing) {
  return {absl::StatusCode::kResourceExhausted,
          absl::StrFormat("out of memory: the %s driver ran out while %s; use smaller inputs, or "
                          "free some memory on the device",
                          api, doing)};
}

void RunBatches(size_t count, absl::FunctionRef<void(size_t)> submit,
                absl::FunctionRef<void(size_t)> await, absl::FunctionRef<void()> drain) {
  try {
    for (size_t ended = 0, submitted = 0; ended < count; ++ended) {
      for (; submitted < count && submitted < ended + kBatchesInFlight; ++submitted) {
        submit(submitted);
      }
      await(ended);
    }
  } catch (...) {
    drain();
    throw;
  }
}

}  // namespace ferry
