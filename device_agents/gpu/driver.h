// All that a GPU back end supplies beside its GpuAdapter: memory, copies, and running a plan.
// Calls come one at a time, from any thread. The device is idle between them, so anything may be
// destroyed then. Functions here throw Error.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "common/status.h"
#include "device_agents/runtime/plan.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {

class Placement;

// After one, nothing on the device is to be trusted: the program is loaded afresh for the next
// call. The code kAborted says that the process is not to be trusted either, so an agent ends it.
class DriverError : public Error {
 public:
  using Error::Error;
};

// `api` is "Vulkan" or the like, and `doing` follows "while": "taking memory".
DriverError OutOfDeviceMemory(const char* api, const char* doing);

enum class MemoryUse : uint8_t {
  // Only the device touches it.
  kDevice,
  // Mapped, for the host to write and the device to read often. Only with shares_memory.
  kUpload,
  // Mapped, for the host to read too.
  kExchange,
};

// Where a buffer starts.
struct Region {
  // The back end's handle, as a number.
  uint64_t allocation = 0;
  int64_t offset = 0;
  // The same place for the host. Null unless the memory is mapped, and then coherent.
  std::byte* data = nullptr;

  Region operator+(int64_t bytes) const {
    return {allocation, offset + bytes, data == nullptr ? nullptr : data + bytes};
  }
};

struct Allocation {
  Region start;
  // Frees it.
  std::shared_ptr<const void> owner;
};

// A copy between memory of kExchange and of kDevice; never of no bytes.
struct Transfer {
  Region from;
  Region to;
  int64_t bytes = 0;
};

// The commands of one plan, prepared once so that a run is only submitting and waiting.
class GpuRecording {
 public:
  virtual ~GpuRecording() = default;

  // Makes the placement's uploads, the launches and its downloads, and returns the device's time
  // for the launches. `step_times` is empty unless this was made to profile, and starts as zeros.
  virtual absl::Duration Run(Watchdog& watchdog, std::span<absl::Duration> step_times) = 0;
};

// A program's kernels on a device, with a queue of their own. It outlives all that it makes.
class GpuDriver {
 public:
  virtual ~GpuDriver() = default;

  virtual Allocation Allocate(MemoryUse use, int64_t bytes) = 0;
  // Copy to or from the device, and wait.
  virtual void Upload(std::span<const Transfer> transfers) = 0;
  virtual void Download(std::span<const Transfer> transfers) = 0;
  // With `profiles`, launches never overlap, and each is timed.
  virtual std::unique_ptr<GpuRecording> Record(const Plan& plan, const Placement& placement,
                                               bool profiles) = 0;
};

// One batch waits behind the one that runs, so that the device never waits for the host.
inline constexpr size_t kBatchesInFlight = 2;

// Submits and awaits each batch in order. If either throws, no more are submitted, and `drain`
// waits for those that were.
void RunBatches(size_t count, absl::FunctionRef<void(size_t)> submit,
                absl::FunctionRef<void(size_t)> await, absl::FunctionRef<void()> drain);

}  // namespace ferry
