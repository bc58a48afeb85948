// The host's cache of compiled modules: a folder of .ferry files, each named by a hash of all that
// went into it. The cache only ever saves time. Whatever goes wrong in it reads as a miss.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/module.h"
#include "compiler/compile.h"
#include "proto/device.pb.h"

namespace ferry {

// Threads and processes may share one folder.
class ModuleCache {
 public:
  static constexpr uint64_t kDefaultCapacity = uint64_t{4} << 30;
  // A smaller entry counts as this much, which bounds the number of files.
  static constexpr uint64_t kLeastCharge = uint64_t{1} << 20;

  // "modules" under FERRY_CACHE_DIR, else under the XDG cache's "ferry". Empty with no home.
  static std::filesystem::path DefaultFolder();

  // With an empty `folder`, nothing is kept.
  explicit ModuleCache(std::filesystem::path folder, uint64_t capacity_bytes = kDefaultCapacity);

  // Names what this very build of the compiler makes of `source` for `device`. It covers the
  // source's derivation, the contents of `external_files`, and the options' precision, dimensions,
  // fixed inputs, taps and tuning. Gives nothing if a file cannot be read or the build cannot be
  // identified.
  static std::optional<std::string> Key(const ModelSource& source,
                                        const std::vector<std::filesystem::path>& external_files,
                                        const CompileOptions& options, proto::DeviceInfo device);

  std::optional<Module> Find(const std::string& key) const;
  // Makes room by removing the entries that were used longest ago.
  void Store(const std::string& key, const Module& module) const;

 private:
  std::filesystem::path PathOf(const std::string& key) const;
  void Trim(uint64_t bytes) const;

  std::filesystem::path folder_;
  uint64_t capacity_bytes_;
};

// Uses the cache in the default folder. The one target of `options` must be that of `device`.
absl::StatusOr<Module> CompileThroughCache(const ModelSource& source,
                                           const std::vector<std::filesystem::path>& external_files,
                                           const CompileOptions& options,
                                           const proto::DeviceInfo& device);

}  // namespace ferry
