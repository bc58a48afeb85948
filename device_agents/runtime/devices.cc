#include "device_agents/runtime/devices.h"

#include <utility>

#include "common/status.h"
#include "device_agents/runtime/selector.h"

#ifndef FERRY_CPU_ONLY
#include "device_agents/cuda/adapter.h"
#include "device_agents/gpu/gpu_device.h"
#include "device_agents/opencl/adapter.h"
#include "device_agents/vulkan/adapter.h"
#endif

namespace ferry {

std::vector<std::string> LocalKinds() { return {"cpu", "vulkan", "cuda", "opencl"}; }

FoundDevices LocalDevices(const std::string& kind, const std::string& agent_name,
                          const std::map<std::string, std::string>& labels, const CpuOptions& cpu) {
  FoundDevices found;
  if (kind == "cpu") found.devices.push_back(MakeCpuDevice(agent_name, labels, cpu));
#ifdef FERRY_CPU_ONLY
  if (kind != "cpu") found.notes = {"this runtime has no GPUs; build it with GPUS=1"};
#else
  if (kind == "vulkan") found = MakeGpuDevices(vulkan::FindAdapters(), agent_name, labels);
  if (kind == "cuda") found = MakeGpuDevices(cuda::FindAdapters(), agent_name, labels);
  if (kind == "opencl") found = MakeGpuDevices(opencl::FindAdapters(), agent_name, labels);
#endif
  for (std::string& note : found.notes) note.insert(0, kind + ": ");
  return found;
}

std::unique_ptr<Device> OpenLocalDevice(const std::string& id,
                                        const std::map<std::string, std::string>& labels,
                                        const CpuOptions& cpu) {
  FoundDevices found = LocalDevices(KindOf(id), AgentOf(id), labels, cpu);
  for (std::unique_ptr<Device>& device : found.devices) {
    if (device->info().id() == id) return std::move(device);
  }
  return nullptr;
}

std::unique_ptr<Device> SelectLocalDevice(const std::string& selector, const CpuOptions& cpu) {
  FoundDevices all;
  std::vector<proto::DeviceInfo> infos;
  for (const std::string& kind : LocalKinds()) {
    // The CPU costs nothing to find, and belongs in the list that an error gives.
    if (kind != "cpu" && !SelectorAllows(selector, kind)) continue;
    FoundDevices found = LocalDevices(kind, "local", {}, cpu);
    for (std::unique_ptr<Device>& device : found.devices) {
      infos.push_back(all.devices.emplace_back(std::move(device))->info());
    }
    all.notes.insert(all.notes.end(), found.notes.begin(), found.notes.end());
  }
  return std::move(all.devices[OrThrow(SelectDevice(infos, selector, all.notes))]);
}

}  // namespace ferry
