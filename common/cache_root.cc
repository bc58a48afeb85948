#include "common/cache_root.h"

#include "common/environment.h"

namespace ferry {

std::filesystem::path CacheRoot() {
  if (std::filesystem::path root = Environment("FERRY_CACHE_DIR"); !root.empty()) return root;
  if (std::filesystem::path xdg = Environment("XDG_CACHE_HOME"); xdg.is_absolute())
    return xdg / "ferry";
  const std::filesystem::path home = Environment("HOME");
  return home.empty() ? home : home / ".cache/ferry";
}

}  // namespace ferry
