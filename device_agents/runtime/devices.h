// The devices of this machine. They are found one kind at a time, because finding GPUs runs their
// drivers, which are slow to start and may be broken.

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device_agents/cpu/cpu_device.h"
#include "device_agents/runtime/device.h"

namespace ferry {

// The kinds that there are back ends for, "cpu" first.
std::vector<std::string> LocalKinds();

struct FoundDevices {
  std::vector<std::unique_ptr<Device>> devices;
  // Why there are none, or why one was left out. Each starts with the kind: "vulkan: ...".
  std::vector<std::string> notes;
};

// Each device has the id "AGENT_NAME/KIND:INDEX" and carries `labels`. The CPU starts no thread
// until a module is loaded.
FoundDevices LocalDevices(const std::string& kind, const std::string& agent_name,
                          const std::map<std::string, std::string>& labels,
                          const CpuOptions& cpu = {});

// The device whose id LocalDevices() gave as `id`, or null if it is there no longer.
std::unique_ptr<Device> OpenLocalDevice(const std::string& id,
                                        const std::map<std::string, std::string>& labels,
                                        const CpuOptions& cpu = {});

// The first device that a selector matches, under the agent name "local". Throws Error.
std::unique_ptr<Device> SelectLocalDevice(const std::string& selector, const CpuOptions& cpu);

}  // namespace ferry
