#include "common/host_cpu.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "common/cpu_identity.h"
#include "common/host_limits.h"
#include "common/system_file.h"

namespace ferry {
namespace {

// An emulator such as qemu-user answers for the process's program with its guest, but leaves the
// thread's to the kernel, which names the emulator.
std::string Emulator() {
  std::error_code unknown;
  const auto claimed = std::filesystem::read_symlink("/proc/self/exe", unknown);
  const auto real = std::filesystem::read_symlink("/proc/thread-self/exe", unknown);
  return claimed.empty() || claimed == real ? "" : real.filename().string();
}

}  // namespace

proto::CpuDescription DescribeHostCpu(const std::string& cores, const std::string& root) {
  const CpuIdentity identity = IdentifyCpu();
  proto::CpuDescription cpu;
  cpu.set_architecture(identity.architecture);
  cpu.mutable_features()->Add(identity.features.begin(), identity.features.end());
  cpu.set_emulator(Emulator());

  // What the system says of cores and caches is not about an emulated processor.
  const std::string system = cpu.emulator().empty() ? root : "/dev/null";
  std::vector<proto::CpuCluster> clusters =
      FindClusters(IsListOfCores(cores) ? PossibleCores() : AllowedCores(), system);
  if (clusters.size() == 1 && clusters[0].core().empty()) clusters[0].set_core(identity.core);
  const std::vector<int> chosen = ChooseCores(cores, clusters);
  cpu.mutable_clusters()->Add(clusters.begin(), clusters.end());
  cpu.mutable_core_ids()->Add(chosen.begin(), chosen.end());
  cpu.set_cores(UsableCores(cpu.core_ids_size(), root));

  const proto::CpuCluster& fastest = *std::ranges::find_if(clusters, [&](const auto& cluster) {
    return std::ranges::find_first_of(cluster.ids(), chosen) != cluster.ids().end();
  });
  cpu.set_core(fastest.core());
  const auto cache_bytes = [&](int level, int sysconf_name) {
    return DataCacheBytes(fastest.ids(0), level, system)
        .value_or(std::max<int64_t>(sysconf(sysconf_name), 0));
  };
  cpu.set_l1_bytes(cache_bytes(1, _SC_LEVEL1_DCACHE_SIZE));
  cpu.set_l2_bytes(cache_bytes(2, _SC_LEVEL2_CACHE_SIZE));
  cpu.set_l3_bytes(cache_bytes(3, _SC_LEVEL3_CACHE_SIZE));
  return cpu;
}

std::string HostCpuName(const proto::CpuDescription& cpu) {
  const std::string board =
      cpu.emulator().empty() ? SystemFile("/sys/firmware/devicetree/base/model").text() : "";
  for (const std::string& name : {IdentifyCpu().brand, board, cpu.core()}) {
    if (!name.empty()) return name;
  }
  return cpu.architecture();
}

}  // namespace ferry
