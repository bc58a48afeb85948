// The readers that take bytes from outside, as a fuzzer calls them.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace ferry::fuzz {

// Gives how the reader took the bytes. Any refusal will do but kInternal, which is a fault.
using Target = std::function<absl::Status(std::string_view input)>;

// "onnx", "text", "module", "arrays", "http" or "agent". Call it before any thread starts.
Target MakeTarget(const std::string& name);

Target MakeAgentTarget();

}  // namespace ferry::fuzz
