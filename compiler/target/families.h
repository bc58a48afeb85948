// The targets of each family of device, for target.cc to choose among.

#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/target/target.h"
#include "proto/device.pb.h"

namespace ferry {

std::vector<Target> NamedCpuTargets();
absl::StatusOr<Target> CpuTargetFor(const proto::CpuDescription& cpu);

std::vector<Target> NamedGpuTargets();
absl::StatusOr<Target> GpuTargetFor(const proto::DeviceInfo& device);

}  // namespace ferry
