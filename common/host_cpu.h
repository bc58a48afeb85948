// This machine's CPU, as a device describes it.

#pragma once

#include <string>

#include "common/cores.h"
#include "proto/device.pb.h"

namespace ferry {

// `cores` is as for ChooseCores(), whose Error it throws. `root` is as in host_limits.h.
proto::CpuDescription DescribeHostCpu(const std::string& cores = kDefaultCores,
                                      const std::string& root = "");

// For people: "AMD EPYC 7763 64-Core Processor", "Raspberry Pi 5 Model B Rev 1.0".
std::string HostCpuName(const proto::CpuDescription& cpu);

}  // namespace ferry
