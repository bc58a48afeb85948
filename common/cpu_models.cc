#include "common/cpu_models.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/str_split.h"

namespace ferry {
namespace {

// The levels of the x86-64 psABI; each adds to the last.
constexpr std::array kX86Levels = {"sse3 ssse3 sse4.1 sse4.2 popcnt cx16 sahf",
                                   "avx avx2 fma f16c bmi bmi2 lzcnt movbe xsave",
                                   "avx512f avx512bw avx512cd avx512dq avx512vl"};

// The first cores to add integer instructions to a level. Later ones, AMD's too, run their code.
struct X86Core {
  int level;
  const char* name;
  const char* added;
};
constexpr auto kX86Cores = std::to_array<X86Core>({
    {3, "alderlake", " avxvnni"},
    {4, "cascadelake", " avx512vnni"},
    {4, "icelake-server", " avx512vnni avx512vpopcntdq"},
});

// Of what a core has, only that which kernels could use.
constexpr const char* kNone = nullptr;
constexpr const char* kVfp3 = "neon vfp3";
constexpr const char* kVfp4 = "neon vfp3 vfp4 hwdiv-arm";
constexpr const char* kV8 = "neon";
constexpr const char* kV82 = "neon fullfp16 dotprod";
constexpr const char* kV86 = "neon fullfp16 dotprod i8mm bf16";

struct ArmCore {
  std::string_view name;
  // Bits 4 to 15 of MIDR.
  uint32_t part;
  // Its features in each architecture.
  const char* armv7;
  const char* aarch64;
  bool efficient = false;
};

// clang-format off
constexpr auto kArmCores = std::to_array<ArmCore>({
    {"cortex-a7",    0xc07, kVfp4, kNone, true},
    {"cortex-a8",    0xc08, kVfp3, kNone},
    {"cortex-a9",    0xc09, kVfp3, kNone},
    {"cortex-a15",   0xc0f, kVfp4, kNone},
    {"cortex-a17",   0xc0e, kVfp4, kNone},
    {"cortex-a35",   0xd04, kVfp4, kV8,   true},
    {"cortex-a53",   0xd03, kVfp4, kV8,   true},
    {"cortex-a55",   0xd05, kVfp4, kV82,  true},
    {"cortex-a57",   0xd07, kVfp4, kV8},
    {"cortex-a72",   0xd08, kVfp4, kV8},
    {"cortex-a73",   0xd09, kVfp4, kV8},
    {"cortex-a75",   0xd0a, kVfp4, kV82},
    {"cortex-a76",   0xd0b, kVfp4, kV82},
    {"cortex-a77",   0xd0d, kNone, kV82},
    {"cortex-a78",   0xd41, kNone, kV82},
    {"cortex-a78ae", 0xd42, kNone, kV82},
    {"cortex-x1",    0xd44, kNone, kV82},
    {"cortex-a510",  0xd46, kNone, kV86,  true},
    {"cortex-a520",  0xd80, kNone, kV86,  true},
    {"cortex-a710",  0xd47, kNone, kV86},
    {"cortex-a720",  0xd81, kNone, kV86},
    {"neoverse-n1",  0xd0c, kNone, kV82},
    {"neoverse-n2",  0xd49, kNone, kV86},
    {"neoverse-v1",  0xd40, kNone, kV86},
    {"neoverse-v2",  0xd4f, kNone, kV86},
});
// clang-format on

constexpr uint32_t kArmLimited = 0x41;

std::vector<std::string> Words(const std::string& text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

void AddArmModels(const std::string& architecture, const char* least,
                  const char* ArmCore::* features, std::vector<CpuModel>& models) {
  models.push_back({architecture, architecture, "", Words(least)});
  for (const ArmCore& core : kArmCores) {
    if (core.*features == kNone) continue;
    const std::string name(core.name);
    models.push_back({architecture + ":" + name, architecture, name, Words(core.*features)});
  }
}

std::vector<CpuModel> MakeModels() {
  std::vector<CpuModel> models;
  std::string features;
  for (int level = 1; const char* added : kX86Levels) {
    features.append(" ").append(added);
    const std::string name = "x86-64-v" + std::to_string(++level);
    models.push_back({name, "x86-64", "", Words(features)});
    for (const X86Core& core : kX86Cores) {
      if (core.level != level) continue;
      models.push_back({name + ":" + core.name, "x86-64", core.name, Words(features + core.added)});
    }
  }
  AddArmModels("aarch64", kV8, &ArmCore::aarch64, models);
  AddArmModels("armv7", kVfp3, &ArmCore::armv7, models);
  models.push_back({"riscv64", "riscv64", "", Words("m a f d c")});
  return models;
}

}  // namespace

const std::vector<CpuModel>& CpuModels() {
  static const std::vector<CpuModel> kModels = MakeModels();
  return kModels;
}

const CpuModel* BestModel(const proto::CpuDescription& cpu) {
  const auto has = [&](const std::string& feature) {
    return std::ranges::count(cpu.features(), feature) != 0;
  };
  const CpuModel* best = nullptr;
  for (const CpuModel& model : CpuModels()) {
    const bool alike = model.core.empty() || model.core == cpu.core();
    if (model.architecture == cpu.architecture() && alike &&
        std::ranges::all_of(model.features, has)) {
      best = &model;
    }
  }
  return best;
}

std::string BestTargetName(const proto::CpuDescription& cpu) {
  const CpuModel* model = BestModel(cpu);
  return model != nullptr ? model->name : cpu.architecture();
}

std::string ArmCoreName(uint64_t midr) {
  const auto* core = std::ranges::find(kArmCores, midr >> 4 & 0xfff, &ArmCore::part);
  const bool known = (midr >> 24 & 0xff) == kArmLimited && core != kArmCores.end();
  return known ? std::string(core->name) : "";
}

bool IsEfficiencyCore(const std::string& core) {
  const auto* found = std::ranges::find(kArmCores, core, &ArmCore::name);
  return found != kArmCores.end() && found->efficient;
}

}  // namespace ferry
