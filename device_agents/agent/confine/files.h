// The files that a worker may open, which Landlock holds it to.

#pragma once

#include <string>
#include <vector>

namespace ferry {

// For the calling thread and those that it starts. Points a GPU's driver at a cache of its own.
// Returns false if the system has no Landlock.
bool RestrictFiles(const std::string& kind, const std::vector<std::string>& driver_paths);

}  // namespace ferry
