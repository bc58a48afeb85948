// Runs the Control of a module that branches, loops, or has sizes that depend on data.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/tensor.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/module.pb.h"

namespace ferry {

// Gives the outputs of a segment, and must test the index and the inputs.
using SegmentRunner =
    absl::FunctionRef<std::vector<Tensor>(uint32_t segment, std::span<const Tensor> inputs)>;

// A result may share storage with an input or with another result. Throws Error.
std::vector<Tensor> RunControl(const proto::Control& control, std::span<const Tensor> inputs,
                               SegmentRunner run_segment, Watchdog& watchdog);

}  // namespace ferry
