#include "device_agents/runtime/code_cache.h"

#include <algorithm>
#include <functional>
#include <system_error>
#include <tuple>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/cache_root.h"
#include "common/checksum.h"
#include "common/file.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

// What a file counts as at least, which bounds the count of files too.
constexpr uintmax_t kMinFileBytes = uintmax_t{256} << 10;

// The first line of a file, whose length is fixed. It names the format's version.
std::string Header(std::string_view contents) {
  return absl::StrFormat("ferry code cache 1 %016x\n", Checksum(contents));
}

}  // namespace

CodeCache CodeCache::Of(const std::string& kind) {
  const fs::path root = CacheRoot();
  return CodeCache(root.empty() ? root : root / kind);
}

std::string CodeCache::Load(std::string_view key) const {
  if (folder_.empty()) return "";
  const fs::path path = PathOf(key);
  const absl::StatusOr<Bytes> file = MapFile(path);
  if (!file.ok()) return "";
  const std::string_view contents = file->view().substr(std::min(Header("").size(), file->size()));
  if (!file->view().starts_with(Header(contents))) return "";
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(contents);
}

void CodeCache::Store(std::string_view key, std::string_view contents) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  if (WriteFile(PathOf(key), Header(contents).append(contents)).ok()) Trim();
}

fs::path CodeCache::PathOf(std::string_view key) const {
  return folder_ / absl::StrFormat("%016x", Checksum(key));
}

void CodeCache::Trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error), end; at != end; at.increment(error)) {
    const uintmax_t bytes = at->file_size(error);
    if (!error) files.emplace_back(at->last_write_time(error), bytes, at->path());
  }
  std::ranges::sort(files, std::greater());
  uintmax_t total = 0;
  for (const auto& [time, bytes, path] : files) {
    total += std::max(bytes, kMinFileBytes);
    if (total > limit_bytes_) fs::remove(path, error);
  }
}

}  // namespace ferry
