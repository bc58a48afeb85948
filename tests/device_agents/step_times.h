// What the tests of each back end read of a profile.

#pragma once

#include <vector>

#include "common/status.h"
#include "device_agents/runtime/device.h"

namespace ferry {

inline std::vector<absl::Duration> StepTimes(const absl::StatusOr<ProfileResult>& profile) {
  OrThrow(profile.status());
  std::vector<absl::Duration> times;
  for (const StepProfile& step : profile->steps) times.push_back(step.time);
  return times;
}

}  // namespace ferry
