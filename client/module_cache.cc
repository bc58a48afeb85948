#include "client/module_cache.h"

#include <algorithm>
#include <utility>

#include "client/build_id.h"
#include "common/arrays/feeds.h"
#include "common/cache_root.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/module_file.h"
#include "common/status.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtension = ".ferry";

absl::StatusOr<Module> ReadEntry(const fs::path& path) {
  FERRY_ASSIGN_OR_RETURN(Bytes contents, MapFile(path));
  return ParseVerifiedModule(std::move(contents));
}

}  // namespace

fs::path ModuleCache::DefaultFolder() {
  const fs::path root = CacheRoot();
  return root.empty() ? root : root / "modules";
}

ModuleCache::ModuleCache(fs::path folder, uint64_t capacity_bytes)
    : folder_(std::move(folder)), capacity_bytes_(capacity_bytes) {}

std::optional<std::string> ModuleCache::Key(const ModelSource& source,
                                            const std::vector<fs::path>& external_files,
                                            const CompileOptions& options,
                                            proto::DeviceInfo device) {
  const std::optional<std::string> compiler = CompilerBuildId();
  if (!compiler) return std::nullopt;
  // The target follows from the rest of the description, so like devices share their modules.
  device.clear_id();
  device.clear_labels();
  device.clear_busy();

  std::string hashes = Sha256(*compiler) + Sha256(device.SerializeAsString()) +
                       Fingerprint(options.dims, options.fixed_inputs) +
                       Sha256(source.contents.view()) +
                       std::to_string(static_cast<int>(options.precision));
  for (const std::string& option : source.derivation) hashes += "derived" + Sha256(option);
  for (const std::string& tap : options.taps) hashes += "tap" + Sha256(tap);
  for (const Target& target : options.targets) {
    for (const auto& [key, config] : target.tuning)
      hashes += "tuned" + Sha256(key) + Sha256(config);
  }
  for (const fs::path& path : external_files) {
    const absl::StatusOr<Bytes> contents = MapFile(path);
    if (!contents.ok()) return std::nullopt;
    hashes += Sha256(contents->view());
  }
  return Sha256(hashes);
}

std::optional<Module> ModuleCache::Find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  absl::StatusOr<Module> module = ReadEntry(PathOf(key));
  if (!module.ok()) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(PathOf(key), fs::file_time_type::clock::now(), ignored);
  return *std::move(module);
}

void ModuleCache::Store(const std::string& key, const Module& module) const {
  uint64_t bytes = module.manifest.ByteSizeLong();
  for (const Bytes& blob : module.blobs) bytes += blob.size();
  bytes = std::max(bytes, kLeastCharge);
  if (folder_.empty() || bytes > capacity_bytes_) return;

  std::error_code error;
  // The entries are code that will be run, so nobody else may write them.
  if (fs::create_directories(folder_, error)) {
    fs::permissions(folder_, fs::perms::owner_all, error);
  }
  Trim(capacity_bytes_ - bytes);
  SaveModule(module, PathOf(key)).IgnoreError();
}

fs::path ModuleCache::PathOf(const std::string& key) const { return folder_ / (key + kExtension); }

void ModuleCache::Trim(uint64_t bytes) const {
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() != kExtension) continue;
    entries.emplace_back(entry->last_write_time(ignored), entry->path());
  }
  std::ranges::sort(entries, std::greater());

  uint64_t total = 0;
  for (const auto& [time, path] : entries) {
    const uint64_t size = fs::file_size(path, error);
    if (error) continue;  // Another process has removed it.
    total += std::max(size, kLeastCharge);
    if (total > bytes) fs::remove(path, ignored);
  }
}

absl::StatusOr<Module> CompileThroughCache(const ModelSource& source,
                                           const std::vector<fs::path>& external_files,
                                           const CompileOptions& options,
                                           const proto::DeviceInfo& device) {
  const ModuleCache cache(ModuleCache::DefaultFolder());
  const auto current_key = [&] {
    return ModuleCache::Key(source, external_files, options, device);
  };
  const std::optional<std::string> key = current_key();
  if (std::optional<Module> module = key ? cache.Find(*key) : std::nullopt) return *module;

  FERRY_ASSIGN_OR_RETURN(Module module, Compile(source, options));
  // If a file changed meanwhile, there is no telling which contents the compiler saw.
  if (key && key == current_key()) cache.Store(*key, module);
  return module;
}

}  // namespace ferry
