// Choosing devices by the selector that users give to --device.
//
// A selector is "all", or terms joined by commas, all of which a device must meet. A term is a
// label (KEY=VALUE), an id (AGENT/KIND:INDEX), AGENT/KIND, KIND:INDEX, KIND or AGENT. Where no term
// gives a kind it is "cpu", so the empty selector means any CPU.

#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/device.pb.h"

namespace ferry {

// Letters, digits, '.', '-' and '_': none of a selector's punctuation.
bool IsPlainName(const std::string& name);
// Whether it is that, and a selector would read it as an agent rather than as "all" or a kind.
bool CanNameAgent(const std::string& name);

// The parts of a device's id.
std::string AgentOf(const std::string& id);
std::string KindOf(const std::string& id);

// False only if no device of this kind could match.
bool SelectorAllows(std::string_view selector, const std::string& kind);

// Whether a device matches, with the selector parsed once. None matches a malformed selector.
std::function<bool(const proto::DeviceInfo&)> DeviceMatcher(std::string_view selector);

// The indices of every match, in order. No match is kNotFound, which lists the devices and the
// `notes` on those that are missing.
absl::StatusOr<std::vector<int>> SelectDevices(std::span<const proto::DeviceInfo> devices,
                                               std::string_view selector,
                                               std::span<const std::string> notes = {});

// The index of the first match that is not busy, or else of the first match.
absl::StatusOr<int> SelectDevice(std::span<const proto::DeviceInfo> devices,
                                 std::string_view selector,
                                 std::span<const std::string> notes = {});

}  // namespace ferry
