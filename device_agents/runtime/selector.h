// Choosing devices by the selector that users give to --device.
//
// A selector is "all", or terms joined by commas, all of which a device must meet. A term is a
// label (KEY=VALUE), an id (AGENT/KIND:INDEX), AGENT/KIND, KIND:INDEX, KIND or AGENT. Where no term
// gives a kind it is "cpu", so the empty selector means any CPU.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/device.pb.h"

namespace ferry {

// Whether a selector would read `name` as an agent, rather than as "all", a kind or a label.
bool CanNameAgent(const std::string& name);

// The indices of every match, in order. No match is kNotFound, and lists the devices.
absl::StatusOr<std::vector<int>> SelectDevices(std::span<const proto::DeviceInfo> devices,
                                               std::string_view selector);

// The index of the first match that is not busy, or else of the first match.
absl::StatusOr<int> SelectDevice(std::span<const proto::DeviceInfo> devices,
                                 std::string_view selector);

}  // namespace ferry
