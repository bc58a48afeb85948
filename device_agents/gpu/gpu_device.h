// A Device for any GpuAdapter. It places weights and buffers, keeps a recording for each recent
// plan, and loads the program again after its driver has failed.

#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "device_agents/gpu/adapter.h"
#include "device_agents/runtime/devices.h"

namespace ferry {

std::unique_ptr<Device> MakeGpuDevice(std::shared_ptr<const GpuAdapter> adapter,
                                      const std::string& id,
                                      const std::map<std::string, std::string>& labels);

// LocalDevices() for the adapters' kind.
template <typename Adapter>
FoundDevices MakeGpuDevices(Adapters<Adapter> adapters, const std::string& agent_name,
                            const std::map<std::string, std::string>& labels) {
  FoundDevices found{.notes = std::move(adapters.notes)};
  for (const Adapter& adapter : adapters.usable) {
    const std::string id =
        absl::StrFormat("%s/%s:%d", agent_name, adapter.kind, found.devices.size());
    found.devices.push_back(MakeGpuDevice(std::make_shared<Adapter>(adapter), id, labels));
  }
  return found;
}

}  // namespace ferry
