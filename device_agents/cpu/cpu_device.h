// The CPU back end: it runs a module's kernels in this process, on a pool of threads.

#pragma once

#include <map>
#include <memory>
#include <string>

#include "device_agents/runtime/device.h"

namespace ferry {

// The device "AGENT_NAME/cpu:0".
std::unique_ptr<Device> MakeCpuDevice(const std::string& agent_name,
                                      const std::map<std::string, std::string>& labels);

}  // namespace ferry
