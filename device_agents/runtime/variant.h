// Matching a module's targets to a device.

#pragma once

#include "absl/status/statusor.h"
#include "proto/device.pb.h"
#include "proto/module.pb.h"

namespace ferry {

// The index of the first variant that the device can run, or of its equal for the device's own
// target. If there is none, kFailedPrecondition says what the device lacks for each. It needs no
// blob, so it can come before an upload.
absl::StatusOr<int> ChooseVariant(const proto::Manifest& manifest, const proto::DeviceInfo& device);

}  // namespace ferry
