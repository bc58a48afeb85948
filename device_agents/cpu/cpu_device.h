// The CPU back end: it runs a module's kernels in this process, on a pool of threads.

#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/cores.h"
#include "device_agents/runtime/device.h"

namespace ferry {

struct CpuOptions {
  // As for ChooseCores().
  std::string cores = kDefaultCores;
  // How long an idle thread spins before it sleeps. Waking costs tens of microseconds, so by
  // default threads stay up across a serial launch, and from one run to the next.
  absl::Duration spin = absl::Milliseconds(2);
};

// The device "AGENT_NAME/cpu:0". Throws Error if there are no such cores.
std::unique_ptr<Device> MakeCpuDevice(const std::string& agent_name,
                                      const std::map<std::string, std::string>& labels,
                                      const CpuOptions& options);

}  // namespace ferry
