// Runs the modules of compiler/trials.h. Functions here throw Error.

#pragma once

#include <vector>

#include "device_agents/runtime/device.h"

namespace ferry {

// A device, and how to use it.
struct Rig {
  Device& device;
  LoadOptions load;
  CallOptions call;
};

// For each of the `count` things that the module times, the sum of its launches.
std::vector<StepProfile> TimeTrials(const Rig& rig, const Module& module, size_t count, int runs);

// The first element of the module's last output.
double RunTrial(const Rig& rig, const Module& module);

}  // namespace ferry
