// The processors that have names: the levels of x86-64, and the other architectures with their
// common cores. A device names itself by these, and a user names a target.

#pragma once

#include <string>
#include <vector>

#include "proto/device.pb.h"

namespace ferry {

struct CpuModel {
  // "x86-64-v3", "aarch64", "aarch64:cortex-a76".
  std::string name;
  // These three as in CpuDescription. A level or a bare architecture has no core.
  std::string architecture;
  std::string core;
  std::vector<std::string> features;
};

// Within an architecture, those with no core come first, and of these the lowest.
const std::vector<CpuModel>& CpuModels();

// The model of the CPU's own core, or else the highest level that it meets; null if it meets none.
const CpuModel* BestModel(const proto::CpuDescription& cpu);
// That model's name, or else the architecture's.
std::string BestTargetName(const proto::CpuDescription& cpu);

// The core that an ARM processor's MIDR register names; empty if it is not known.
std::string ArmCoreName(uint64_t midr);
// Whether this is one of the in-order cores that are paired with faster ones.
bool IsEfficiencyCore(const std::string& core);

}  // namespace ferry
