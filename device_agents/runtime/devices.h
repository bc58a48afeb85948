// The devices of this machine.

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device_agents/runtime/device.h"

namespace ferry {

// The CPU comes first. Each device has the id "AGENT_NAME/KIND:INDEX" and carries `labels`. No
// thread starts until a module is loaded.
std::vector<std::unique_ptr<Device>> LocalDevices(const std::string& agent_name,
                                                  const std::map<std::string, std::string>& labels);

}  // namespace ferry
