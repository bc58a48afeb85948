#include "common/host_cpu.h"

#include <cpuid.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/ascii.h"
#include "common/host_limits.h"

namespace ferry {
namespace {

constexpr std::string_view kArchitecture = "x86-64";

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

// The bits of XCR0 that say that the system saves a kind of register.
constexpr uint32_t kAnyState = 0;
constexpr uint32_t kYmmState = 0x06;
constexpr uint32_t kZmmState = 0xe6;

constexpr int kFirstLevel = 2;
constexpr int kLastLevel = 4;
constexpr int kNoLevel = kLastLevel + 1;

struct Feature {
  std::string_view name;
  int level;  // The lowest level of the x86-64 psABI that requires it.
  uint32_t leaf;
  uint32_t subleaf;
  Register in;
  int bit;
  uint32_t state;
};

// clang-format off
constexpr auto kFeatures = std::to_array<Feature>({
    {"sse3",       2,        1,          0, kEcx, 0,  kAnyState},
    {"ssse3",      2,        1,          0, kEcx, 9,  kAnyState},
    {"sse4.1",     2,        1,          0, kEcx, 19, kAnyState},
    {"sse4.2",     2,        1,          0, kEcx, 20, kAnyState},
    {"popcnt",     2,        1,          0, kEcx, 23, kAnyState},
    {"cx16",       2,        1,          0, kEcx, 13, kAnyState},
    {"sahf",       2,        0x80000001, 0, kEcx, 0,  kAnyState},
    {"avx",        3,        1,          0, kEcx, 28, kYmmState},
    {"avx2",       3,        7,          0, kEbx, 5,  kYmmState},
    {"fma",        3,        1,          0, kEcx, 12, kYmmState},
    {"f16c",       3,        1,          0, kEcx, 29, kYmmState},
    {"bmi",        3,        7,          0, kEbx, 3,  kAnyState},
    {"bmi2",       3,        7,          0, kEbx, 8,  kAnyState},
    {"lzcnt",      3,        0x80000001, 0, kEcx, 5,  kAnyState},
    {"movbe",      3,        1,          0, kEcx, 22, kAnyState},
    {"xsave",      3,        1,          0, kEcx, 26, kYmmState},
    {"avx512f",    4,        7,          0, kEbx, 16, kZmmState},
    {"avx512bw",   4,        7,          0, kEbx, 30, kZmmState},
    {"avx512cd",   4,        7,          0, kEbx, 28, kZmmState},
    {"avx512dq",   4,        7,          0, kEbx, 17, kZmmState},
    {"avx512vl",   4,        7,          0, kEbx, 31, kZmmState},
    {"avx512vbmi", kNoLevel, 7,          0, kEcx, 1,  kZmmState},
    {"avx512vnni", kNoLevel, 7,          0, kEcx, 11, kZmmState},
    {"avx512bf16", kNoLevel, 7,          1, kEax, 5,  kZmmState},
    {"avx512fp16", kNoLevel, 7,          0, kEdx, 23, kZmmState},
    {"avxvnni",    kNoLevel, 7,          1, kEax, 4,  kYmmState},
});
// clang-format on

// All zeros for a leaf that the processor lacks.
std::array<uint32_t, 4> Cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  std::array<uint32_t, 4> r{};
  __get_cpuid_count(leaf, subleaf, &r[kEax], &r[kEbx], &r[kEcx], &r[kEdx]);
  return r;
}

uint32_t SavedState() {
  if ((Cpuid(1)[kEcx] & bit_OSXSAVE) == 0) return 0;
  uint32_t state = 0;
  asm volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  return state;
}

std::string LevelName(int level) { return "x86-64-v" + std::to_string(level); }

int64_t CacheBytes(int level, int sysconf_name) {
  return DataCacheBytes(level).value_or(std::max<int64_t>(sysconf(sysconf_name), 0));
}

}  // namespace

proto::CpuDescription DescribeHostCpu() {
  proto::CpuDescription cpu;
  cpu.set_architecture(std::string(kArchitecture));
  const uint32_t saved = SavedState();
  for (const Feature& feature : kFeatures) {
    const bool present = (Cpuid(feature.leaf, feature.subleaf)[feature.in] >> feature.bit & 1) != 0;
    if (present && (saved & feature.state) == feature.state) {
      cpu.add_features(std::string(feature.name));
    }
  }
  cpu.set_l1_bytes(CacheBytes(1, _SC_LEVEL1_DCACHE_SIZE));
  cpu.set_l2_bytes(CacheBytes(2, _SC_LEVEL2_CACHE_SIZE));
  cpu.set_l3_bytes(CacheBytes(3, _SC_LEVEL3_CACHE_SIZE));
  cpu.set_cores(UsableCores());
  return cpu;
}

std::string HostCpuName() {
  std::array<char, 49> brand{};
  for (size_t i = 0; i < 3; ++i) std::memcpy(&brand[16 * i], Cpuid(0x80000002 + i).data(), 16);
  std::string name = brand.data();
  absl::RemoveExtraAsciiWhitespace(&name);
  return name.empty() ? std::string(kArchitecture) : name;
}

std::optional<std::vector<std::string>> FeaturesOfLevel(std::string_view name) {
  for (int level = kFirstLevel; level <= kLastLevel; ++level) {
    if (name != LevelName(level)) continue;
    std::vector<std::string> names;
    for (const Feature& feature : kFeatures) {
      if (feature.level <= level) names.emplace_back(feature.name);
    }
    return names;
  }
  return std::nullopt;
}

std::string BestTargetName(const proto::CpuDescription& cpu) {
  int level = cpu.architecture() == kArchitecture ? kLastLevel : 0;
  for (const Feature& feature : kFeatures) {
    if (std::ranges::find(cpu.features(), feature.name) == cpu.features().end()) {
      level = std::min(level, feature.level - 1);
    }
  }
  return level >= kFirstLevel ? LevelName(level) : cpu.architecture();
}

}  // namespace ferry
