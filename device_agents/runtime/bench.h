// The benchmark loop that BenchOptions describes, for any back end.

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "device_agents/runtime/device.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {

// Fills in all but the result's memory. `run` executes once and returns the device's time for it,
// while `clock` measures the warm-up and the time limit. Throws Error if the options are invalid.
BenchResult RunBench(const BenchOptions& options, const std::function<absl::Duration()>& run,
                     const std::function<absl::Duration()>& clock = MonotonicTime);

// Why this device's times say nothing of real hardware, if they do not.
std::optional<std::string> TimingWarning(const proto::DeviceInfo& device);

}  // namespace ferry
