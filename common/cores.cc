#include "common/cores.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <thread>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/cpu_models.h"
#include "common/status.h"
#include "common/system_file.h"

namespace ferry {
namespace {

// A core with less than this share of the largest capacity is little. The middle cores of chips
// with three kinds mostly have more, and so count as big.
constexpr double kLittleShare = 0.7;

std::string CoreName(const std::string& folder) {
  const std::string midr = SystemFile(folder + "regs/identification/midr_el1").Word();
  if (!midr.empty()) return ArmCoreName(std::strtoull(midr.c_str(), nullptr, 16));
  // A 32-bit kernel has only the device tree's "arm,cortex-a7".
  const std::string compatible = SystemFile(folder + "of_node/compatible").Word();
  return compatible.starts_with("arm,cortex") ? compatible.substr(compatible.find(',') + 1) : "";
}

std::vector<int> CoresOf(std::span<const proto::CpuCluster> clusters,
                         std::optional<bool> little = std::nullopt) {
  std::vector<int> cores;
  for (const proto::CpuCluster& cluster : clusters) {
    if (little.value_or(cluster.little()) != cluster.little()) continue;
    cores.insert(cores.end(), cluster.ids().begin(), cluster.ids().end());
  }
  std::ranges::sort(cores);
  return cores;
}

std::vector<int> ParseCores(const std::string& text, const std::vector<int>& allowed) {
  std::vector<int> cores;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    const std::vector<std::string> ends = absl::StrSplit(part, absl::MaxSplits('-', 1));
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
        last < first) {
      Fail("\"%s\" names no cores; write big, little, all, or a list such as 0-3,6", text);
    }
    for (int core = first; core <= last; ++core) {
      if (!std::ranges::binary_search(allowed, core)) {
        Fail("there is no core %d for this process; its cores are %s", core, FormatCores(allowed));
      }
      if (std::ranges::count(cores, core) == 0) cores.push_back(core);
    }
  }
  std::ranges::sort(cores);
  return cores;
}

// Thread 0 is the calling one.
std::vector<int> CoresOfThread(pid_t thread) {
  std::vector<int> cores;
  if (cpu_set_t mask; sched_getaffinity(thread, sizeof(mask), &mask) == 0) {
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &mask)) cores.push_back(core);
    }
  } else {
    cores.resize(std::max(std::thread::hardware_concurrency(), 1U));
    std::iota(cores.begin(), cores.end(), 0);
  }
  return cores;
}

}  // namespace

std::vector<int> AllowedCores() { return CoresOfThread(getpid()); }

std::vector<int> PossibleCores() {
  std::vector<int> every(CPU_SETSIZE);
  std::iota(every.begin(), every.end(), 0);
  const PinnedThread unbound(every);
  return CoresOfThread(0);
}

bool IsListOfCores(const std::string& choice) {
  return choice != "all" && choice != "big" && choice != "little";
}

std::vector<proto::CpuCluster> FindClusters(std::span<const int> cores, const std::string& root) {
  // By capacity, which is 0 where the system does not say; then by kind; then by clock.
  using Key = std::tuple<int64_t, bool, std::string, int64_t>;
  std::map<Key, std::vector<int>, std::greater<>> groups;
  for (const int core : cores) {
    const std::string folder = absl::StrFormat("%s/sys/devices/system/cpu/cpu%d/", root, core);
    const std::string name = CoreName(folder);
    groups[{SystemFile(folder + "cpu_capacity").Number().value_or(0), !IsEfficiencyCore(name), name,
            SystemFile(folder + "cpufreq/cpuinfo_max_freq").Number().value_or(0)}]
        .push_back(core);
  }
  std::vector<proto::CpuCluster> clusters;
  for (const auto& [key, ids] : groups) {
    const auto& [capacity, fast_kind, name, kilohertz] = key;
    const Key& fastest = groups.begin()->first;
    proto::CpuCluster& cluster = clusters.emplace_back();
    cluster.set_core(name);
    cluster.mutable_ids()->Add(ids.begin(), ids.end());
    cluster.set_max_mhz(static_cast<int>(kilohertz / 1000));
    cluster.set_little(static_cast<double>(capacity) <
                           kLittleShare * static_cast<double>(std::get<0>(fastest)) ||
                       (!fast_kind && std::get<1>(fastest)));
  }
  return clusters;
}

std::vector<int> ChooseCores(const std::string& choice,
                             std::span<const proto::CpuCluster> clusters) {
  if (choice == "all") return CoresOf(clusters);
  if (IsListOfCores(choice)) return ParseCores(choice, CoresOf(clusters));
  std::vector<int> cores = CoresOf(clusters, choice == "little");
  if (cores.empty()) {
    Fail("there are no little cores for this process; use all, or some of %s",
         FormatCores(CoresOf(clusters)));
  }
  return cores;
}

std::string FormatCores(std::span<const int> cores) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(cores[first])
                                 : absl::StrFormat("%d-%d", cores[first], cores[last]));
  }
  return absl::StrJoin(runs, ",");
}

PinnedThread::PinnedThread(std::span<const int> cores) {
  cpu_set_t before;
  if (cores.empty() || sched_getaffinity(0, sizeof(before), &before) != 0) return;
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : cores) CPU_SET(core, &mask);
  if (CPU_EQUAL(&mask, &before)) return;
  saved_ = before;
  // If they have all gone offline, any core is better than none.
  sched_setaffinity(0, sizeof(mask), &mask);
}

PinnedThread::~PinnedThread() {
  if (saved_) sched_setaffinity(0, sizeof(*saved_), &*saved_);
}

}  // namespace ferry
