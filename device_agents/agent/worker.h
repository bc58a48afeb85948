// The process that opens devices and runs modules, so that the agent does neither.

#pragma once

#include <map>
#include <string>

#include "common/file.h"

namespace ferry {

// Answers the requests of proto/worker.proto until the agent closes `socket`. The name and the
// labels are the agent's, for its devices to carry.
void WorkerMain(FileDescriptor socket, const std::string& name,
                const std::map<std::string, std::string>& labels);

}  // namespace ferry
