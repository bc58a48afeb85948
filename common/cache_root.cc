#include "common/cache_root.h"

#include <cstdlib>

namespace ferry {
namespace {

std::filesystem::path PathFromEnvironment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace

std::filesystem::path CacheRoot() {
  if (auto root = PathFromEnvironment("FERRY_CACHE_DIR"); !root.empty()) return root;
  if (auto xdg = PathFromEnvironment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "ferry";
  const std::filesystem::path home = PathFromEnvironment("HOME");
  return home.empty() ? home : home / ".cache/ferry";
}

}  // namespace ferry
