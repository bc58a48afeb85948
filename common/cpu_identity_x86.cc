#include <cpuid.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "absl/strings/ascii.h"
#include "common/cpu_identity.h"

namespace ferry {
namespace {

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

// The bits of XCR0 that say that the system saves a kind of register.
constexpr uint32_t kAnyState = 0;
constexpr uint32_t kYmmState = 0x06;
constexpr uint32_t kZmmState = 0xe6;

struct Feature {
  const char* name;
  uint32_t leaf;
  uint32_t subleaf;
  Register in;
  int bit;
  uint32_t state;
};

// clang-format off
constexpr auto kFeatures = std::to_array<Feature>({
    {"sse3",       1,          0, kEcx, 0,  kAnyState},
    {"ssse3",      1,          0, kEcx, 9,  kAnyState},
    {"sse4.1",     1,          0, kEcx, 19, kAnyState},
    {"sse4.2",     1,          0, kEcx, 20, kAnyState},
    {"popcnt",     1,          0, kEcx, 23, kAnyState},
    {"cx16",       1,          0, kEcx, 13, kAnyState},
    {"sahf",       0x80000001, 0, kEcx, 0,  kAnyState},
    {"avx",        1,          0, kEcx, 28, kYmmState},
    {"avx2",       7,          0, kEbx, 5,  kYmmState},
    {"fma",        1,          0, kEcx, 12, kYmmState},
    {"f16c",       1,          0, kEcx, 29, kYmmState},
    {"bmi",        7,          0, kEbx, 3,  kAnyState},
    {"bmi2",       7,          0, kEbx, 8,  kAnyState},
    {"lzcnt",      0x80000001, 0, kEcx, 5,  kAnyState},
    {"movbe",      1,          0, kEcx, 22, kAnyState},
    {"xsave",      1,          0, kEcx, 26, kYmmState},
    {"avx512f",    7,          0, kEbx, 16, kZmmState},
    {"avx512bw",   7,          0, kEbx, 30, kZmmState},
    {"avx512cd",   7,          0, kEbx, 28, kZmmState},
    {"avx512dq",   7,          0, kEbx, 17, kZmmState},
    {"avx512vl",   7,          0, kEbx, 31, kZmmState},
    {"avx512vbmi", 7,          0, kEcx, 1,  kZmmState},
    {"avx512vnni", 7,          0, kEcx, 11, kZmmState},
    {"avx512vpopcntdq", 7,     0, kEcx, 14, kZmmState},
    {"avx512bf16", 7,          1, kEax, 5,  kZmmState},
    {"avx512fp16", 7,          0, kEdx, 23, kZmmState},
    {"avxvnni",    7,          1, kEax, 4,  kYmmState},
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

std::string Brand() {
  std::array<char, 49> letters{};
  for (size_t i = 0; i < 3; ++i) std::memcpy(&letters[16 * i], Cpuid(0x80000002 + i).data(), 16);
  std::string brand = letters.data();
  absl::RemoveExtraAsciiWhitespace(&brand);
  return brand;
}

}  // namespace

CpuIdentity IdentifyCpu() {
  CpuIdentity cpu{.architecture = "x86-64", .brand = Brand()};
  const uint32_t saved = SavedState();
  for (const Feature& feature : kFeatures) {
    const bool present = (Cpuid(feature.leaf, feature.subleaf)[feature.in] >> feature.bit & 1) != 0;
    if (present && (saved & feature.state) == feature.state)
      cpu.features.emplace_back(feature.name);
  }
  return cpu;
}

}  // namespace ferry
