// What the processor that runs this program says of itself. This is the part of describing a CPU
// that differs by architecture.

#pragma once

#include <string>
#include <vector>

namespace ferry {

struct CpuIdentity {
  // These three as in CpuDescription. Where cores differ, `core` is that of the calling thread.
  std::string architecture;
  std::vector<std::string> features;
  std::string core;
  // The maker's name for it, if it has one.
  std::string brand;
};

CpuIdentity IdentifyCpu();

}  // namespace ferry
