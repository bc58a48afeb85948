#include <algorithm>
#include <array>
#include <ranges>

#include "absl/strings/str_format.h"
#include "compiler/target/families.h"

namespace ferry {
namespace {

// What Vulkan 1.1 guarantees, and the cap on loops that its most common software driver has.
Target AnyVulkan() {
  return {.name = "vulkan",
          .kind = "vulkan",
          .gpu = GpuTarget{.workgroup_size = 128,
                           .shared_bytes = 16 << 10,
                           .bindings = 4,
                           .binding_bytes = 128 << 20,
                           .loop_trips = 65535,
                           .has_windows = true,
                           .fast_shared_memory = true,
                           .thread_tile = 8,
                           .threads_to_fill = 16384}};
}

// Raises what any device of a kind has to what this one has.
Target Described(Target target, const proto::GpuDescription& description) {
  target.features.assign(description.features().begin(), description.features().end());
  if (target.Has("int8_dot")) target.integer_dot = IntegerDot::kSignedBytes;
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

// What all but the smallest OpenCL GPUs have. The largest allocation is the full profile's least.
Target AnyOpenCl() {
  return {.name = "opencl",
          .kind = "opencl",
          .converts_half = true,
          // The driver's compiler chooses how.
          .integer_dot = IntegerDot::kSignedBytes,
          .gpu = GpuTarget{.workgroup_size = 64,
                           .shared_bytes = 16 << 10,
                           .bindings = 8,
                           .binding_bytes = 128 << 20,
                           .fast_shared_memory = true,
                           .thread_tile = 8,
                           .threads_to_fill = 16384}};
}

Target OpenClTarget(const proto::GpuDescription& description) {
  Target target = Described(AnyOpenCl(), description);
  // The embedded profile allows less than the floor.
  target.gpu->binding_bytes = description.limits().binding_bytes();
  return target;
}

// PTX runs on the GPUs of its own level and all later ones.
struct CudaLevel {
  int compute_capability;
  // The first that has this level, or else the first with shfl.sync, which later GPUs insist on.
  int ptx_version;
  // About 256 for each multiprocessor of the level's common GPUs; 1024 on the smallest Jetsons.
  int threads_to_fill;
};

constexpr std::array<CudaLevel, 12> kCudaLevels = {{
    {53, 60, 1024},
    {60, 60, 16384},
    {61, 60, 8192},
    {62, 60, 2048},
    {70, 60, 16384},
    {72, 61, 4096},
    {75, 63, 8192},
    {80, 70, 32768},
    {86, 71, 16384},
    {87, 74, 4096},
    {89, 78, 16384},
    {90, 78, 32768},
}};

Target CudaTarget(const CudaLevel& level) {
  const std::string feature = absl::StrFormat("sm_%d", level.compute_capability);
  const bool has_dp4a = level.compute_capability >= 61;
  return {.name = "cuda:" + feature,
          .kind = "cuda",
          .features = {feature, "float64"},
          .llvm_triple = "nvptx64-nvidia-cuda",
          .converts_half = true,
          .integer_dot = has_dp4a ? IntegerDot::kSignedBytes : IntegerDot::kWidening,
          .gpu = GpuTarget{.workgroup_size = 1024,
                           .shared_bytes = 48 << 10,
                           .bindings = 24,
                           .binding_bytes = (int64_t{1} << 31) - 256,
                           .warp_size = 32,
                           .compute_capability = level.compute_capability,
                           .ptx_version = level.ptx_version,
                           .fast_shared_memory = true,
                           .double_buffers = true,
                           .thread_tile = 8,
                           .threads_to_fill = level.threads_to_fill}};
}

// The newest level that the device has. A newer agent's may have later ones too.
absl::StatusOr<Target> CudaTarget(const proto::DeviceInfo& device) {
  for (const CudaLevel& level : std::views::reverse(kCudaLevels)) {
    Target target = CudaTarget(level);
    if (std::ranges::count(device.gpu().features(), target.features[0]) == 0) continue;
    target.gpu->binding_bytes =
        std::min(target.gpu->binding_bytes, device.gpu().limits().binding_bytes());
    return target;
  }
  return absl::UnimplementedError(
      absl::StrFormat("there is no code generator for %s; the least is cuda:sm_53", device.id()));
}

}  // namespace

std::vector<Target> NamedGpuTargets() {
  std::vector<Target> targets = {AnyVulkan(), AnyOpenCl()};
  for (const CudaLevel& level : kCudaLevels) targets.push_back(CudaTarget(level));
  return targets;
}

absl::StatusOr<Target> GpuTargetFor(const proto::DeviceInfo& device) {
  if (device.kind() == "vulkan") return Described(AnyVulkan(), device.gpu());
  if (device.kind() == "opencl") return OpenClTarget(device.gpu());
  if (device.kind() == "cuda") return CudaTarget(device);
  return absl::UnimplementedError(
      absl::StrFormat("this version cannot compile for the %s device %s; upgrade ferry",
                      device.kind(), device.id()));
}

}  // namespace ferry
