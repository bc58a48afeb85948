// Where the programs keep their caches unless told otherwise.

#pragma once

#include <filesystem>

namespace ferry {

// $FERRY_CACHE_DIR, or else the folder "ferry" in the XDG cache. Empty if there is no home folder.
std::filesystem::path CacheRoot();

}  // namespace ferry
