// Times one loaded module. Functions here throw Error.

#pragma once

#include <string>
#include <vector>

#include "client/bench/report.h"
#include "common/arrays/feeds.h"
#include "device_agents/runtime/device.h"

namespace ferry {

// The feeds that the module takes, in its order.
std::vector<Tensor> ArgumentsFor(const Module& module, const Feeds& feeds);

std::string MadeUpWarning(const std::vector<std::string>& inputs);

struct Workload {
  // Those that the executable takes.
  std::vector<Tensor> arguments;
  // All of them, for their shapes; and the names of those that nobody gave.
  Feeds feeds;
  std::vector<std::string> made_up;
  // The executable's links of state, which does not move on.
  size_t links = 0;
};

// Fills in the report's mode, times and warnings, and what the executable says of itself. Returns
// the outputs of the last run.
std::vector<Tensor> Measure(Executable& executable, const proto::DeviceInfo& device,
                            const Workload& work, const BenchOptions& bench,
                            const CallOptions& call, BenchReport& report);

}  // namespace ferry
