// Cutting a run into batches for a GPU. Work that was submitted cannot be stopped, and drivers
// reset a device whose submission lasts for seconds.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device_agents/runtime/plan.h"

namespace ferry {

// Some of the tasks of one launch; never none.
struct LaunchPart {
  size_t step = 0;
  int64_t first_task = 0;
  int64_t tasks = 0;
};

using Batch = std::vector<LaunchPart>;

// Every task of the plan once and in order, in at least one batch. Each batch takes about a tenth
// of a second at `pace`, and each dispatch has at most `max_tasks`.
std::vector<Batch> CutIntoBatches(const Plan& plan, const Pace& pace, int64_t max_tasks);

}  // namespace ferry
