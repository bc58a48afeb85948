// Watches one call for its timeout and for cancellation.

#pragma once

#include <chrono>

#include "absl/time/time.h"
#include "common/status.h"
#include "device_agents/runtime/device.h"

namespace ferry {

// The time since some fixed moment, by a clock that is never set.
inline absl::Duration MonotonicTime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

// What an execution that passes `timeout` fails with.
Error TimeoutError(absl::Duration timeout);

// For the calling thread only. `options` must outlive it.
class Watchdog {
 public:
  explicit Watchdog(const CallOptions& options) : options_(options) {}

  // Starts the timeout afresh.
  void StartExecution();

  // Throws Error if the execution has passed its timeout, or the call is cancelled. It is cheap
  // enough to call between launches, as it asks the caller only now and then.
  void Check();

 private:
  const CallOptions& options_;
  absl::Duration deadline_ = absl::InfiniteDuration();
  absl::Duration next_poll_ = -absl::InfiniteDuration();
};

}  // namespace ferry
