// Another machine's CPU in the place of this one's, so that the suite runs on boards and emulators.
//
//   FERRY_TEST_SERVER=HOST:PORT   that agent's CPU
//   FERRY_TEST_RUNNER=COMMAND     examples/embedded's program, built for FERRY_TEST_TARGET

#pragma once

#include <memory>

#include "device_agents/runtime/device.h"

namespace ferry {

// Null if neither variable is set.
std::unique_ptr<Device> FindBoard();

}  // namespace ferry
