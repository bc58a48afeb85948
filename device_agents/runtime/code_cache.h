// What a driver makes of a module's code, kept on disk for the next process. Drivers trust these
// bytes, so each file has a checksum. Nothing here fails: a file that is damaged or cannot be
// written is only a miss.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace ferry {

class CodeCache {
 public:
  // An empty `folder` keeps nothing. Past `limit_bytes`, the least recently used files go.
  explicit CodeCache(std::filesystem::path folder, uintmax_t limit_bytes = uintmax_t{256} << 20)
      : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

  // The one that a kind of device has under CacheRoot().
  static CodeCache Of(const std::string& kind);

  // `key` holds all that the contents depend on. A miss is empty.
  std::string Load(std::string_view key) const;
  void Store(std::string_view key, std::string_view contents) const;

 private:
  std::filesystem::path PathOf(std::string_view key) const;
  void Trim() const;

  std::filesystem::path folder_;
  uintmax_t limit_bytes_;
};

}  // namespace ferry
