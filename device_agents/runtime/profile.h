// The profiling loop, for any back end.

#pragma once

#include <functional>
#include <span>

#include "device_agents/runtime/device.h"
#include "device_agents/runtime/plan.h"

namespace ferry {

// One run, with its launches timed.
struct TimedRun {
  // One for each launch of the whole program.
  std::vector<StepProfile> steps;
  absl::Duration control_time;

  // `times` are those of the plan's launches.
  void Add(const Plan& plan, std::span<const absl::Duration> times);
};

// As Executable::Profile(). `plain` runs once and gives the device's time, and `timed` runs once
// and adds to its argument. Throws Error.
ProfileResult RunProfile(int runs, size_t launches, const std::function<absl::Duration()>& plain,
                         const std::function<void(TimedRun&)>& timed);

}  // namespace ferry
