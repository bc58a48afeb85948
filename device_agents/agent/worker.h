// The process that opens devices and runs modules, so that the agent does neither.

#pragma once

#include "common/file.h"
#include "device_agents/agent/flags.h"

namespace ferry {

// Starts each note, in a list of devices, on what confinement does not prevent.
inline constexpr char kUnconfinedNote[] = "workers are not fully confined: a module can ";

// Answers the requests of proto/worker.proto until the agent closes `socket`.
void WorkerMain(FileDescriptor socket, const AgentFlags& flags);

}  // namespace ferry
