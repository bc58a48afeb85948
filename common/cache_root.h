// Where the programs keep their files unless told otherwise. Each is empty if there is no home
// folder.

#pragma once

#include <filesystem>

namespace ferry {

// For what can be made again: $FERRY_CACHE_DIR, or else the folder "ferry" in the XDG cache.
std::filesystem::path CacheRoot();
// For what cannot: $FERRY_DATA_DIR, $FERRY_CACHE_DIR, or else "ferry" in the XDG data folder.
std::filesystem::path DataRoot();

}  // namespace ferry
