// Reasons to doubt a benchmark's times. docs/benchmarking.md gives the rules.

#pragma once

#include <string>
#include <vector>

#include "client/bench/report.h"

namespace ferry {

// Reads the report's samples, conditions, median and interval.
std::vector<std::string> WarningsOnTimes(const BenchReport& report, const BenchOptions& options,
                                         const proto::DeviceInfo& device);

}  // namespace ferry
