#include "compiler/target/target.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "common/host_cpu.h"

namespace ferry {
namespace {

struct Level {
  std::string_view name;
  std::string_view llvm_tune_cpu;
  int vector_bytes;
  int vector_registers;
  // The smallest caches that are common at this level.
  int64_t l1_kib, l2_kib;
};

constexpr std::array<Level, 3> kLevels = {{
    {"x86-64-v2", "generic", 16, 16, 32, 256},
    {"x86-64-v3", "generic", 32, 16, 32, 256},
    {"x86-64-v4", "skylake-avx512", 64, 32, 32, 1024},
}};

std::optional<Target> FindLevel(std::string_view name) {
  const auto* level = std::ranges::find(kLevels, name, &Level::name);
  if (level == kLevels.end()) return std::nullopt;
  return Target{.name = std::string(name),
                .kind = "cpu",
                .architecture = "x86-64",
                .features = FeaturesOfLevel(name).value(),
                .llvm_triple = "x86_64-unknown-linux-gnu",
                .llvm_tune_cpu = std::string(level->llvm_tune_cpu),
                .vector_bytes = level->vector_bytes,
                .vector_registers = level->vector_registers,
                .l1_bytes = level->l1_kib << 10,
                .l2_bytes = level->l2_kib << 10};
}

// What Vulkan 1.1 guarantees, and the cap on loops that its most common software driver has.
Target AnyVulkan() {
  return {.name = "vulkan",
          .kind = "vulkan",
          .gpu = GpuTarget{.workgroup_size = 128,
                           .shared_bytes = 16 << 10,
                           .bindings = 4,
                           .binding_bytes = 128 << 20,
                           .loop_trips = 65535,
                           .fast_shared_memory = true,
                           .thread_tile = 8,
                           .threads_to_fill = 16384}};
}

Target VulkanTarget(const proto::GpuDescription& description) {
  Target target = AnyVulkan();
  target.features.assign(description.features().begin(), description.features().end());
  GpuTarget& gpu = *target.gpu;
  const proto::GpuLimits& limits = description.limits();
  gpu.workgroup_size = std::max(gpu.workgroup_size, limits.workgroup_size());
  gpu.shared_bytes = std::max(gpu.shared_bytes, limits.shared_bytes());
  gpu.bindings = std::max(gpu.bindings, limits.bindings());
  gpu.binding_bytes = std::max(gpu.binding_bytes, limits.binding_bytes());
  gpu.loop_trips = limits.loop_trips();
  gpu.fast_shared_memory = description.fast_shared_memory();
  // Those with no fast shared memory are small ones, with few registers for each thread.
  if (!gpu.fast_shared_memory) gpu.threads_to_fill = 4096;
  if (description.software()) {
    // A load costs such a driver as much as dozens of multiply-adds, and spilled sums cost little.
    gpu.thread_tile = 16;
    gpu.threads_to_fill = 64;
  }
  return target;
}

absl::StatusOr<Target> TargetFor(const proto::CpuDescription& cpu) {
  std::optional<Target> target = FindLevel(BestTargetName(cpu));
  if (!target) {
    return absl::UnimplementedError(
        absl::StrFormat("there is no code generator for this %s processor; the least is x86-64-v2",
                        cpu.architecture()));
  }
  // Virtual machines report all sorts of things.
  if (cpu.l1_bytes() > 0)
    target->l1_bytes = std::clamp<int64_t>(cpu.l1_bytes(), 16 << 10, 64 << 10);
  if (cpu.l2_bytes() > 0)
    target->l2_bytes = std::clamp<int64_t>(cpu.l2_bytes(), 128 << 10, 2 << 20);
  return *std::move(target);
}

}  // namespace

bool Target::Has(std::string_view feature) const {
  return std::ranges::find(features, feature) != features.end();
}

absl::StatusOr<Target> ParseTarget(std::string_view name) {
  if (name == "host") return TargetFor(DescribeHostCpu());
  if (std::optional<Target> target = FindLevel(name)) return *std::move(target);
  if (name == "vulkan") return AnyVulkan();
  std::string known = "host, vulkan";
  for (const Level& level : kLevels) known += absl::StrFormat(", %s", level.name);
  return absl::InvalidArgumentError(
      absl::StrFormat("unknown target \"%s\"; the targets are: %s", name, known));
}

absl::StatusOr<Target> TargetFor(const proto::DeviceInfo& device) {
  if (device.has_cpu()) return TargetFor(device.cpu());
  if (device.kind() == "vulkan") return VulkanTarget(device.gpu());
  return absl::UnimplementedError(
      absl::StrFormat("this version cannot compile for the %s device %s; upgrade ferry",
                      device.kind(), device.id()));
}

}  // namespace ferry
