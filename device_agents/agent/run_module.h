// `ferry-agent run`: runs or times a module in this process, for a board with no network.

#pragma once

#include "device_agents/agent/flags.h"

namespace ferry {

// Throws Error.
void RunModule(const RunFlags& flags);

}  // namespace ferry
