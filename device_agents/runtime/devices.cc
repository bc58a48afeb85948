#include "device_agents/runtime/devices.h"

#include <utility>

#include "device_agents/cpu/cpu_device.h"
#include "device_agents/cuda/adapter.h"
#include "device_agents/gpu/gpu_device.h"
#include "device_agents/opencl/adapter.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/vulkan/adapter.h"

namespace ferry {

std::vector<std::string> LocalKinds() { return {"cpu", "vulkan", "cuda", "opencl"}; }

FoundDevices LocalDevices(const std::string& kind, const std::string& agent_name,
                          const std::map<std::string, std::string>& labels) {
  FoundDevices found;
  if (kind == "cpu") found.devices.push_back(MakeCpuDevice(agent_name, labels));
  if (kind == "vulkan") found = MakeGpuDevices(vulkan::FindAdapters(), agent_name, labels);
  if (kind == "cuda") found = MakeGpuDevices(cuda::FindAdapters(), agent_name, labels);
  if (kind == "opencl") found = MakeGpuDevices(opencl::FindAdapters(), agent_name, labels);
  for (std::string& note : found.notes) note.insert(0, kind + ": ");
  return found;
}

std::unique_ptr<Device> OpenLocalDevice(const std::string& id,
                                        const std::map<std::string, std::string>& labels) {
  FoundDevices found = LocalDevices(KindOf(id), AgentOf(id), labels);
  for (std::unique_ptr<Device>& device : found.devices) {
    if (device->info().id() == id) return std::move(device);
  }
  return nullptr;
}

}  // namespace ferry
