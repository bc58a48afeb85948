// The benchmark loop that BenchOptions describes, for any back end.

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "device_agents/runtime/device.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {

// A sustained benchmark keeps no more samples than this, evenly spread over its time.
inline constexpr int kMaxSustainedSamples = 100'000;

// What the loop needs of the machine that it runs on.
struct BenchHost {
  std::function<absl::Duration()> clock;
  // Returns once the clock has reached that time.
  std::function<void(absl::Duration)> wait_until;
  // Fills in what sensors give.
  std::function<Conditions()> sense;
};

// This machine, with the sensors of `device`. Its waits heed `call`'s cancellation, but not its
// timeout, which is for executions. `call` must outlive it.
BenchHost ThisHost(const proto::DeviceInfo& device, const CallOptions& call);

// Throws Error if the options are invalid.
void CheckBenchOptions(const BenchOptions& options);

// Checks the options, and fills in all but the result's memory. `run` executes once and returns the
// device's time for it.
BenchResult RunBench(const BenchOptions& options, const std::function<absl::Duration()>& run,
                     const BenchHost& host);

// Why this device's times say nothing of real hardware, if they do not.
std::optional<std::string> TimingWarning(const proto::DeviceInfo& device);

}  // namespace ferry
