// The Vulkan back end: it runs a module's shaders on any device of Vulkan 1.1.

#pragma once

#include <map>
#include <memory>
#include <string>

#include "device_agents/runtime/devices.h"

namespace ferry::vulkan {

struct Adapter;

// LocalDevices() for this kind.
FoundDevices FindDevices(const std::string& agent_name,
                         const std::map<std::string, std::string>& labels);

std::unique_ptr<Device> MakeDevice(const Adapter& adapter, const std::string& id,
                                   const std::map<std::string, std::string>& labels);

}  // namespace ferry::vulkan
