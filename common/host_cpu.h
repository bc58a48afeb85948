// What this machine's CPU can do, and the named levels of instruction sets.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/device.pb.h"

namespace ferry {

proto::CpuDescription DescribeHostCpu();

// The maker's name for the processor: "AMD EPYC 7763 64-Core Processor".
std::string HostCpuName();

// Every feature that the level "x86-64-v2", "x86-64-v3" or "x86-64-v4" requires, under LLVM's
// names, with those of the lower levels first.
std::optional<std::vector<std::string>> FeaturesOfLevel(std::string_view name);

// The highest level that the CPU meets, or the name of its architecture if it meets none.
std::string BestTargetName(const proto::CpuDescription& cpu);

}  // namespace ferry
