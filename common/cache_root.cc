#include "common/cache_root.h"

#include "common/environment.h"

namespace ferry {
namespace {

std::filesystem::path Root(const char* xdg_variable, const char* in_home) {
  if (std::filesystem::path root = Environment("FERRY_CACHE_DIR"); !root.empty()) return root;
  if (std::filesystem::path xdg = Environment(xdg_variable); xdg.is_absolute())
    return xdg / "ferry";
  const std::filesystem::path home = Environment("HOME");
  return home.empty() ? home : home / in_home / "ferry";
}

}  // namespace

std::filesystem::path CacheRoot() { return Root("XDG_CACHE_HOME", ".cache"); }

std::filesystem::path DataRoot() {
  const std::filesystem::path root = Environment("FERRY_DATA_DIR");
  return root.empty() ? Root("XDG_DATA_HOME", ".local/share") : root;
}

}  // namespace ferry
