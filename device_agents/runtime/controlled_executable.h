// The Executable of a program that has a control. Tensors pass between its segments through the
// memory of the device's CPU, and that is also where its state lies.

#pragma once

#include <memory>
#include <vector>

#include "device_agents/runtime/loaded_engine.h"

namespace ferry {

// The links have passed CheckLinks().
std::unique_ptr<Executable> MakeControlledExecutable(std::unique_ptr<LoadedEngine> loaded,
                                                     std::vector<StateLink> links);

}  // namespace ferry
