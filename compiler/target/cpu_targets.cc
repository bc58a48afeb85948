#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/cpu_models.h"
#include "compiler/target/families.h"

namespace ferry {
namespace {

// A guess: the in-order cores load half a vector a cycle, and cannot start a multiply beside it.
constexpr double kArmLoadCost = 0.15;

void DescribeX86(Target& target) {
  const bool avx512 = target.Has("avx512f");
  target.llvm_triple = "x86_64-unknown-linux-gnu";
  target.vector_bytes = avx512 ? 64 : target.Has("avx2") ? 32 : 16;
  target.vector_registers = avx512 ? 32 : 16;
  target.multiplies_and_adds = target.Has("fma");
  target.converts_half = target.Has("f16c");
  // AVX2's own product of bytes saturates at 16 bits.
  const bool has_vnni = target.Has(avx512 ? "avx512vnni" : "avxvnni");
  target.integer_dot = has_vnni ? IntegerDot::kUnsignedBytes : IntegerDot::kPairs;
  if (!avx512) return;
  target.llvm_tune_cpu = "skylake-avx512";
  target.l2_bytes = 1 << 20;
}

void DescribeAarch64(Target& target) {
  target.llvm_triple = "aarch64-unknown-linux-gnu";
  target.vector_bytes = 16;
  target.vector_registers = 32;
  target.multiplies_by_lane = true;
  target.load_cost = kArmLoadCost;
  target.converts_half = true;
  if (target.Has("dotprod")) {
    target.integer_dot = target.Has("i8mm") ? IntegerDot::kMatrices : IntegerDot::kSignedBytes;
    return;
  }
  // A Cortex-A53 can run this code, and some have errata that give wrong sums and addresses.
  target.llvm_tune_feature = "fix-cortex-a53-835769";
  target.lld_option = "--fix-cortex-a53-843419";
}

void DescribeArmv7(Target& target) {
  // With no vendor in the triple, LLVM silently uses soft float.
  target.llvm_triple = "armv7-unknown-linux-gnueabihf";
  // The default scheduler hoists all of a loop's loads, and then spills them.
  target.llvm_tune_feature = "use-misched";
  target.address_bits = 32;
  target.vector_bytes = 16;
  target.vector_registers = 16;
  target.multiplies_by_lane = true;
  target.load_cost = kArmLoadCost;
  target.converts_half = target.Has("vfp4");
  target.rounds = false;
}

// Boards that report the vector extension often have an older draft of it, so it is not used. Each
// vector here is four of the 32 scalar registers.
void DescribeRiscv64(Target& target) {
  target.llvm_triple = "riscv64-unknown-linux-gnu";
  target.vector_bytes = 16;
  target.vector_registers = 8;
}

Target TargetOf(const CpuModel& model, std::vector<std::string> features) {
  // The smallest caches that are common.
  Target target{.name = model.name,
                .kind = "cpu",
                .architecture = model.architecture,
                .features = std::move(features),
                .llvm_tune_cpu = model.core.empty() ? "generic" : model.core,
                .l1_bytes = 32 << 10,
                .l2_bytes = 256 << 10};
  if (model.architecture == "x86-64") DescribeX86(target);
  if (model.architecture == "aarch64") DescribeAarch64(target);
  if (model.architecture == "armv7") DescribeArmv7(target);
  if (model.architecture == "riscv64") DescribeRiscv64(target);
  return target;
}

// A core with no name gets the features of the richest named one that it matches.
std::vector<std::string> UsableFeatures(proto::CpuDescription cpu) {
  std::vector<std::string> richest;
  for (const CpuModel& named : CpuModels()) {
    cpu.set_core(named.core);
    const CpuModel* match = BestModel(cpu);
    if (match->features.size() > richest.size()) richest = match->features;
  }
  return richest;
}

}  // namespace

std::vector<Target> NamedCpuTargets() {
  std::vector<Target> targets;
  for (const CpuModel& model : CpuModels()) targets.push_back(TargetOf(model, model.features));
  return targets;
}

absl::StatusOr<Target> CpuTargetFor(const proto::CpuDescription& cpu) {
  const CpuModel* model = BestModel(cpu);
  if (model == nullptr) {
    const auto least = std::ranges::find(CpuModels(), cpu.architecture(), &CpuModel::architecture);
    return absl::UnimplementedError(absl::StrFormat(
        "there is no code generator for this %s processor; %s", cpu.architecture(),
        least == CpuModels().end() ? "upgrade ferry"
                                   : "the least is " + least->name + ", which needs " +
                                         absl::StrJoin(least->features, ", ")));
  }
  Target target = TargetOf(*model, model->core.empty() ? UsableFeatures(cpu) : model->features);
  // Virtual machines report all sorts of things.
  if (cpu.l1_bytes() > 0) target.l1_bytes = std::clamp<int64_t>(cpu.l1_bytes(), 16 << 10, 64 << 10);
  if (cpu.l2_bytes() > 0) target.l2_bytes = std::clamp<int64_t>(cpu.l2_bytes(), 128 << 10, 2 << 20);
  return target;
}

}  // namespace ferry
