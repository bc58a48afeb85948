#include "common/host_limits.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace ferry {
namespace {

// The words of a text file; none if it cannot be read.
class Words {
 public:
  explicit Words(const std::string& path) {
    std::ifstream file(path);
    for (std::string word; file >> word;) words_.push_back(word);
  }

  std::string At(size_t index) const { return index < words_.size() ? words_[index] : ""; }

  std::optional<int64_t> Number(size_t index = 0) const {
    int64_t number = 0;
    return absl::SimpleAtoi(At(index), &number) ? std::optional(number) : std::nullopt;
  }

  std::optional<int64_t> NumberAfter(const std::string& key) const {
    return Number(std::ranges::find(words_, key) - words_.begin() + 1);
  }

 private:
  std::vector<std::string> words_;
};

// The folder of each cgroup, of version 1 or 2, whose limits on `controller` may bind the process.
// Ancestors count too, and in a container only the topmost folder may exist.
std::vector<std::string> CgroupFolders(const std::string& controller, const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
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
  const Words limit(cgroup + "/cpu.max");
  const int64_t quota =
      limit.Number(0).value_or(Words(cgroup + "/cpu.cfs_quota_us").Number().value_or(0));
  const int64_t period =
      limit.Number(1).value_or(Words(cgroup + "/cpu.cfs_period_us").Number().value_or(0));
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ((quota - 1) / period) + 1;
}

std::optional<int64_t> MemoryLeftIn(const std::string& cgroup) {
  const bool version1 = Words(cgroup + "/memory.max").At(0).empty();
  const auto limit = Words(cgroup + (version1 ? "/memory.limit_in_bytes" : "/memory.max")).Number();
  if (!limit) return std::nullopt;
  const Words usage(cgroup + (version1 ? "/memory.usage_in_bytes" : "/memory.current"));
  // The usage includes cached files, which the system gives up on demand.
  const Words statistics(cgroup + "/memory.stat");
  const std::string prefix = version1 ? "total_" : "";
  const int64_t cached = statistics.NumberAfter(prefix + "active_file").value_or(0) +
                         statistics.NumberAfter(prefix + "inactive_file").value_or(0);
  return *limit - std::clamp<int64_t>(usage.Number().value_or(0) - cached, 0, *limit);
}

}  // namespace

int UsableCores(const std::string& root) {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                      ? CPU_COUNT(&mask)
                      : std::max(std::thread::hardware_concurrency(), 1U);
  for (const std::string& cgroup : CgroupFolders("cpu", root)) {
    cores = std::min(cores, QuotaInCores(cgroup).value_or(cores));
  }
  return static_cast<int>(cores);
}

std::optional<int64_t> AvailableMemory(const std::string& root) {
  const auto kibibytes = Words(root + "/proc/meminfo").NumberAfter("MemAvailable:");
  if (!kibibytes) return std::nullopt;
  int64_t bytes = *kibibytes * 1024;
  for (const std::string& cgroup : CgroupFolders("memory", root)) {
    bytes = std::min(bytes, MemoryLeftIn(cgroup).value_or(bytes));
  }
  return bytes;
}

std::optional<int64_t> DataCacheBytes(int level, const std::string& root) {
  for (int index = 0;; ++index) {
    const std::string cache =
        absl::StrFormat("%s/sys/devices/system/cpu/cpu0/cache/index%d/", root, index);
    const std::optional<int64_t> its_level = Words(cache + "level").Number();
    if (!its_level) return std::nullopt;
    if (its_level != level || Words(cache + "type").At(0) == "Instruction") continue;
    int64_t kibibytes = 0;  // The file reads "512K".
    if (std::ifstream(cache + "size") >> kibibytes) return kibibytes * 1024;
  }
}

}  // namespace ferry
