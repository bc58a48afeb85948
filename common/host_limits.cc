#include "common/host_limits.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "common/system_file.h"

namespace ferry {
namespace {

// The folder of each cgroup, of version 1 or 2, whose limits on `controller` may bind the process.
// Ancestors count too, and in a container only the topmost folder may exist.
std::vector<std::string> CgroupFolders(const std::string& controller, const std::string& root) {
  std::vector<std::string> folders;
  const SystemFile file(root + "/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(file.text(), '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, controller) == 0) continue;
    std::string folder = root + "/sys/fs/cgroup/" + fields[1];
    folders.push_back(folder);
    for (const absl::string_view part : absl::StrSplit(fields[2], '/', absl::SkipEmpty())) {
      folders.push_back(folder += "/" + std::string(part));
    }
  }
  return folders;
}

std::optional<int64_t> QuotaInCores(const std::string& cgroup) {
  const SystemFile limit(cgroup + "/cpu.max");
  const int64_t quota =
      limit.Number(0).value_or(SystemFile(cgroup + "/cpu.cfs_quota_us").Number().value_or(0));
  const int64_t period =
      limit.Number(1).value_or(SystemFile(cgroup + "/cpu.cfs_period_us").Number().value_or(0));
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ((quota - 1) / period) + 1;
}

std::optional<int64_t> MemoryLeftIn(const std::string& cgroup) {
  const bool version1 = SystemFile(cgroup + "/memory.max").Word().empty();
  const auto limit =
      SystemFile(cgroup + (version1 ? "/memory.limit_in_bytes" : "/memory.max")).Number();
  if (!limit) return std::nullopt;
  const SystemFile usage(cgroup + (version1 ? "/memory.usage_in_bytes" : "/memory.current"));
  // The usage includes cached files, which the system gives up on demand.
  const SystemFile statistics(cgroup + "/memory.stat");
  const std::string prefix = version1 ? "total_" : "";
  const int64_t cached = statistics.NumberAfter(prefix + "active_file").value_or(0) +
                         statistics.NumberAfter(prefix + "inactive_file").value_or(0);
  return *limit - std::clamp<int64_t>(usage.Number().value_or(0) - cached, 0, *limit);
}

}  // namespace

int UsableCores(int count, const std::string& root) {
  int64_t cores = count;
  for (const std::string& cgroup : CgroupFolders("cpu", root)) {
    cores = std::min(cores, QuotaInCores(cgroup).value_or(cores));
  }
  return static_cast<int>(cores);
}

int64_t PhysicalMemory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

std::optional<int64_t> AvailableMemory(const std::string& root) {
  const auto kibibytes = SystemFile(root + "/proc/meminfo").NumberAfter("MemAvailable:");
  if (!kibibytes) return std::nullopt;
  int64_t bytes = *kibibytes * 1024;
  for (const std::string& cgroup : CgroupFolders("memory", root)) {
    bytes = std::min(bytes, MemoryLeftIn(cgroup).value_or(bytes));
  }
  rlimit data{};
  const auto taken = SystemFile(root + "/proc/self/status").NumberAfter("VmData:");
  if (taken && getrlimit(RLIMIT_DATA, &data) == 0 && data.rlim_cur != RLIM_INFINITY)
    bytes = std::clamp<int64_t>(static_cast<int64_t>(data.rlim_cur) - (*taken * 1024), 0, bytes);
  return bytes;
}

std::optional<int64_t> DataCacheBytes(int core, int level, const std::string& root) {
  for (int index = 0;; ++index) {
    const std::string cache =
        absl::StrFormat("%s/sys/devices/system/cpu/cpu%d/cache/index%d/", root, core, index);
    const std::optional<int64_t> its_level = SystemFile(cache + "level").Number();
    if (!its_level) return std::nullopt;
    if (its_level != level || SystemFile(cache + "type").Word() == "Instruction") continue;
    // The file reads "512K".
    const int64_t kibibytes = std::strtoll(SystemFile(cache + "size").Word().c_str(), nullptr, 10);
    if (kibibytes > 0) return kibibytes * 1024;
  }
}

}  // namespace ferry
