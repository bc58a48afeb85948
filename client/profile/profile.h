// Where a run's time goes. Functions here throw Error.

#pragma once

#include <span>
#include <string>

#include "client/profile/trial_times.h"
#include "proto/profile.pb.h"

namespace ferry {

// Times each kernel of `executable`, which was loaded from `manifest` on the rig, and measures the
// device's ceiling. `runs` is as for Executable::Profile().
proto::Profile TakeProfile(const Rig& rig, Executable& executable, const proto::Manifest& manifest,
                           std::span<const Tensor> arguments, int runs);

// For people: the `most` slowest kernels, or with 0 all of them in the order in which they run.
std::string ProfileTable(const proto::Profile& profile, int most);
std::string ProfileJson(const proto::Profile& profile);
// In Chrome's trace event format, which Perfetto opens.
std::string ProfileTrace(const proto::Profile& profile);

}  // namespace ferry
