// The process that opens devices and runs modules, so that the agent does neither.

#pragma once

#include "common/file.h"
#include "device_agents/agent/flags.h"

namespace ferry {

// Answers the requests of proto/worker.proto until the agent closes `socket`.
void WorkerMain(FileDescriptor socket, const AgentFlags& flags);

}  // namespace ferry
