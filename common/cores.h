// A machine's cores: which there are, which to use, and keeping a thread to them. `root` is as in
// host_limits.h.

#pragma once

#include <sched.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/device.pb.h"

namespace ferry {

inline constexpr const char* kDefaultCores = "big";

// The numbers, in order, of those that the process was given, as its main thread has them.
std::vector<int> AllowedCores();
// Those that it could ask for, which include any that `isolcpus` or `taskset` left out.
std::vector<int> PossibleCores();

// Groups like cores, the fastest first.
std::vector<proto::CpuCluster> FindClusters(std::span<const int> cores,
                                            const std::string& root = "");

// The cores that `choice` names, in order: "big", "little", "all", or a list such as "0-3,6".
// Throws Error unless it names some, and only those of the clusters.
std::vector<int> ChooseCores(const std::string& choice,
                             std::span<const proto::CpuCluster> clusters);

// Whether `choice` gives numbers rather than a kind.
bool IsListOfCores(const std::string& choice);

// "0-3,6".
std::string FormatCores(std::span<const int> cores);

// While it lives, the calling thread runs only on these cores, and so does for good any thread that
// it starts. Given none, it does nothing.
class PinnedThread {
 public:
  explicit PinnedThread(std::span<const int> cores);
  PinnedThread(const PinnedThread&) = delete;
  PinnedThread& operator=(const PinnedThread&) = delete;
  ~PinnedThread();

 private:
  std::optional<cpu_set_t> saved_;
};

}  // namespace ferry
