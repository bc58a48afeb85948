// On ARM and RISC-V, Linux tells a program the features that all of its cores have.

#include <sys/auxv.h>

#include <array>
#include <cstdint>

#include "common/cpu_identity.h"
#include "common/cpu_models.h"

namespace ferry {
namespace {

struct Feature {
  const char* name;
  int word;
  uint64_t bits;
};

#if defined(__aarch64__)

constexpr const char* kArchitecture = "aarch64";
constexpr auto kFeatures = std::to_array<Feature>({
    {"neon", AT_HWCAP, HWCAP_FP | HWCAP_ASIMD},
    {"fullfp16", AT_HWCAP, HWCAP_FPHP | HWCAP_ASIMDHP},
    {"dotprod", AT_HWCAP, HWCAP_ASIMDDP},
    {"i8mm", AT_HWCAP2, HWCAP2_I8MM},
    {"bf16", AT_HWCAP2, HWCAP2_BF16},
    {"sve", AT_HWCAP, HWCAP_SVE},
    {"sve2", AT_HWCAP2, HWCAP2_SVE2},
});

std::string Core() {
  // Without this, the instruction is illegal.
  if ((getauxval(AT_HWCAP) & HWCAP_CPUID) == 0) return "";
  uint64_t midr = 0;
  asm("mrs %0, midr_el1" : "=r"(midr));
  return ArmCoreName(midr);
}

#elif defined(__arm__)

constexpr const char* kArchitecture = "armv7";
constexpr auto kFeatures = std::to_array<Feature>({
    {"neon", AT_HWCAP, HWCAP_ARM_NEON},
    {"vfp3", AT_HWCAP, HWCAP_ARM_VFPv3},
    {"vfp4", AT_HWCAP, HWCAP_ARM_VFPv4},
    {"hwdiv-arm", AT_HWCAP, HWCAP_ARM_IDIVA},
});

std::string Core() { return ""; }

#elif defined(__riscv)

constexpr const char* kArchitecture = "riscv64";
constexpr Feature Extension(const char* letter) {
  return {letter, AT_HWCAP, 1U << (*letter - 'a')};
}
constexpr std::array kFeatures = {Extension("m"), Extension("a"), Extension("f"),
                                  Extension("d"), Extension("c"), Extension("v")};

std::string Core() { return ""; }

#else
#error "TensorFerry runs on x86-64, aarch64, armv7 and riscv64"
#endif

}  // namespace

CpuIdentity IdentifyCpu() {
  CpuIdentity cpu{.architecture = kArchitecture, .core = Core()};
  for (const auto& [name, word, bits] : kFeatures) {
    if ((getauxval(word) & bits) == bits) cpu.features.emplace_back(name);
  }
  return cpu;
}

}  // namespace ferry
