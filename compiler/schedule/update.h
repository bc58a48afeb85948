// The schedule of an operator's Update, for every kind of target: a thread takes the steps of a few
// tasks in order.

#pragma once

#include <optional>

#include "compiler/schedule/schedule.h"

namespace ferry {

// For a kernel whose anchor has an update. It is nothing if there are no steps. Throws Error if the
// target cannot bind the buffers.
std::optional<ScheduledKernel> ScheduleUpdate(const FusedKernel& fused, const Target& target);

}  // namespace ferry
