#include "device_agents/runtime/devices.h"

#include "device_agents/cpu/cpu_device.h"

namespace ferry {

std::vector<std::unique_ptr<Device>> LocalDevices(
    const std::string& agent_name, const std::map<std::string, std::string>& labels) {
  std::vector<std::unique_ptr<Device>> devices;
  devices.push_back(MakeCpuDevice(agent_name, labels));
  return devices;
}

}  // namespace ferry
