#include <gmock/gmock.h>

#include <filesystem>
#include <set>

#include "common/cores.h"
#include "common/cpu_models.h"
#include "common/file.h"
#include "common/host_cpu.h"
#include "common/system_file.h"
#include "common/temporary_folder.h"
#include "tests/common/errors.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<std::string>& FeaturesOf(const std::string& model) {
  return std::ranges::find(CpuModels(), model, &CpuModel::name)->features;
}

TEST(HostCpu, AgreesWithTheCompilersOwnDetection) {
  const proto::CpuDescription cpu = DescribeHostCpu();
  const std::set<std::string> features(cpu.features().begin(), cpu.features().end());
#define FERRY_FEATURE(name) std::pair<std::string, bool>(name, __builtin_cpu_supports(name) != 0)
  for (const auto& [name, present] :
       {FERRY_FEATURE("sse3"), FERRY_FEATURE("ssse3"), FERRY_FEATURE("sse4.1"),
        FERRY_FEATURE("sse4.2"), FERRY_FEATURE("popcnt"), FERRY_FEATURE("avx"),
        FERRY_FEATURE("avx2"), FERRY_FEATURE("fma"), FERRY_FEATURE("bmi"), FERRY_FEATURE("bmi2"),
        FERRY_FEATURE("avx512f"), FERRY_FEATURE("avx512bw"), FERRY_FEATURE("avx512cd"),
        FERRY_FEATURE("avx512dq"), FERRY_FEATURE("avx512vl"), FERRY_FEATURE("avx512vbmi"),
        FERRY_FEATURE("avx512vnni"), FERRY_FEATURE("avx512bf16")}) {
    EXPECT_EQ(features.contains(name), present) << name;
  }
  std::string best = "x86-64";
  for (const auto& [level, met] :
       {FERRY_FEATURE("x86-64-v2"), FERRY_FEATURE("x86-64-v3"), FERRY_FEATURE("x86-64-v4")}) {
    if (met) best = level;
  }
#undef FERRY_FEATURE
  EXPECT_EQ(BestTargetName(cpu), best);
  EXPECT_GE(cpu.cores(), 1);
  EXPECT_EQ(cpu.emulator(), "");
  EXPECT_THAT(SystemFile("/proc/cpuinfo").text(), HasSubstr(HostCpuName(cpu).substr(0, 3)));
}

TEST(HostCpu, ALevelNeedsEveryFeatureOfItsOwnAndOfThoseBelow) {
  const auto best_without = [](const std::string& missing) {
    proto::CpuDescription cpu;
    cpu.set_architecture("x86-64");
    for (const std::string& feature : FeaturesOf("x86-64-v4")) {
      if (feature != missing) cpu.add_features(feature);
    }
    return BestTargetName(cpu);
  };
  EXPECT_EQ(best_without(""), "x86-64-v4");
  EXPECT_EQ(best_without("avx512vl"), "x86-64-v3");
  EXPECT_EQ(best_without("fma"), "x86-64-v2");
  EXPECT_EQ(best_without("popcnt"), "x86-64");
  EXPECT_THAT(
      FeaturesOf("x86-64-v2"),
      testing::UnorderedElementsAre("cx16", "sahf", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"));
}

TEST(HostCpu, ACoreIsNamedOnlyIfItHasThatCoresFeatures) {
  proto::CpuDescription cpu;
  cpu.set_architecture("aarch64");
  cpu.set_core(ArmCoreName(0x414fd0b1));
  cpu.add_features("neon");
  EXPECT_EQ(BestTargetName(cpu), "aarch64");
  cpu.add_features("dotprod");
  cpu.add_features("fullfp16");
  EXPECT_EQ(BestTargetName(cpu), "aarch64:cortex-a76");
  // Another maker's part of the same number.
  EXPECT_EQ(ArmCoreName(0x514fd0b1), "");
}

class Cores : public testing::Test {
 protected:
  void Add(int count, const std::map<std::string, std::string>& files) {
    for (int i = 0; i < count; ++i) {
      const std::string folder = absl::StrFormat("sys/devices/system/cpu/cpu%d/", ids_.size());
      for (const auto& [name, contents] : files) {
        const std::filesystem::path path = root_ / (folder + name);
        std::filesystem::create_directories(path.parent_path());
        OrThrow(WriteFile(path, contents));
      }
      ids_.push_back(static_cast<int>(ids_.size()));
    }
  }

  void AddArm(int count, const char* midr, const char* capacity, const char* kilohertz) {
    Add(count, {{"regs/identification/midr_el1", midr},
                {"cpu_capacity", capacity},
                {"cpufreq/cpuinfo_max_freq", kilohertz}});
  }

  std::vector<proto::CpuCluster> Clusters() const { return FindClusters(ids_, root_.path()); }
  std::string Choose(const std::string& choice) const {
    return FormatCores(ChooseCores(choice, Clusters()));
  }

  TemporaryFolder root_;
  std::vector<int> ids_;
};

TEST_F(Cores, BigClustersOfSlightlyUnlikeSpeedsAreAllBig) {
  AddArm(4, "0x00000000412fd050\n", "414\n", "1800000\n");
  AddArm(2, "0x00000000414fd0b0\n", "1002\n", "2256000\n");
  AddArm(2, "0x00000000414fd0b0\n", "1024\n", "2304000\n");
  const std::vector<proto::CpuCluster> clusters = Clusters();
  ASSERT_EQ(clusters.size(), 3);
  EXPECT_THAT(clusters[0].ids(), ElementsAre(6, 7));
  EXPECT_EQ(clusters[0].core(), "cortex-a76");
  EXPECT_EQ(clusters[0].max_mhz(), 2304);
  EXPECT_EQ(clusters[2].core(), "cortex-a55");
  EXPECT_EQ(Choose("big"), "4-7");
  EXPECT_EQ(Choose("little"), "0-3");
  EXPECT_EQ(Choose("all"), "0-7");
  EXPECT_EQ(Choose("6,0-2,1,4"), "0-2,4,6");
}

TEST_F(Cores, WithNoCapacitiesTheKindOfCoreDecides) {
  Add(4, {{"of_node/compatible", std::string("arm,cortex-a7\0arm,armv7", 23)}});
  Add(4, {{"of_node/compatible", "arm,cortex-a15"}});
  EXPECT_EQ(Choose("big"), "4-7");
}

TEST_F(Cores, SlowCoresAreBigWhereThereAreNoOthers) {
  AddArm(4, "0x00000000410fd034", "1024", "1200000");
  EXPECT_EQ(Choose("big"), "0-3");
  ExpectError(Catch([&] { Choose("little"); }), absl::StatusCode::kInvalidArgument,
              {"no little cores", "0-3"});
}

TEST_F(Cores, RefusesWhatIsNotThere) {
  Add(2, {});
  for (const char* choice : {"", "fast", "1-0", "0,", "-1", "0-1-2"}) {
    ExpectError(Catch([&] { Choose(choice); }), absl::StatusCode::kInvalidArgument,
                {"names no cores", "0-3,6"});
  }
  ExpectError(Catch([&] { Choose("0-2000000000"); }), absl::StatusCode::kInvalidArgument,
              {"no core 2", "0-1"});
}

TEST_F(Cores, ADescriptionIsOfTheBigCores) {
  const std::vector<int> allowed = AllowedCores();
  if (allowed.size() < 2) GTEST_SKIP() << "this process may use only one core";
  const auto core = [](const char* capacity, const char* l1) {
    return std::map<std::string, std::string>{
        {"cpu_capacity", capacity}, {"cache/index0/level", "1"}, {"cache/index0/size", l1}};
  };
  Add(allowed.back(), core("400", "32K"));
  Add(1, core("1024", "64K"));
  const proto::CpuDescription cpu = DescribeHostCpu("big", root_.path());
  EXPECT_THAT(cpu.core_ids(), ElementsAre(allowed.back()));
  EXPECT_EQ(cpu.cores(), 1);
  EXPECT_EQ(cpu.l1_bytes(), 64 << 10);
  EXPECT_EQ(cpu.clusters_size(), 2);
  EXPECT_EQ(DescribeHostCpu("little", root_.path()).l1_bytes(), 32 << 10);
}

}  // namespace
}  // namespace ferry
