// How fast a device can compute and move data, as it measures with kernels that do nothing else.

#pragma once

#include "client/profile/trial_times.h"
#include "proto/profile.pb.h"

namespace ferry {

// With the threads of `rig`. Throws Error.
proto::Ceiling MeasureCeiling(const Rig& rig);

// The least time in which that device could do this work: for its arithmetic, and for its data.
struct LeastTimes {
  double compute_ms, memory_ms;
};
LeastTimes LeastTimesFor(const proto::Ceiling& ceiling, const proto::KernelProfile& kernel);

}  // namespace ferry
