#include "compiler/schedule/schedule.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/cpu/tile.h"
#include "compiler/schedule/depthwise_tile.h"
#include "compiler/schedule/gpu/generators.h"
#include "compiler/schedule/gpu/tile.h"
#include "compiler/schedule/gpu/windows.h"
#include "compiler/schedule/update.h"

namespace ferry {
namespace {

enum class KernelClass : uint8_t { kContraction, kDepthwise, kLoopNest };

bool IsEmpty(Value value) { return Product(value.shape()) == 0; }

KernelClass Classify(const FusedKernel& fused, const Target& target) {
  const Node* anchor = fused.anchor();
  if (anchor == nullptr || anchor->op->pattern != Fusion::kFusableOutput ||
      std::ranges::any_of(anchor->inputs, IsEmpty)) {
    return KernelClass::kLoopNest;
  }
  if (anchor->Is("depthwise_conv")) {
    return DepthwiseTile::Suits(*anchor) ? KernelClass::kDepthwise : KernelClass::kLoopNest;
  }
  // A graph may come with panels that were packed for another target.
  const Value panels = anchor->inputs[1];
  const int64_t width = panels.shape().back().offset();
  const bool suits =
      target.gpu ? gpu::IsPanelWidth(width) : cpu::IsPanelWidth(target, panels.dtype(), width);
  return suits && panels.constant() == nullptr ? KernelClass::kContraction : KernelClass::kLoopNest;
}

std::vector<loop::Kernel> Generate(const FusedKernel& fused, const Target& target,
                                   Schedules schedules) {
  const std::optional<GpuTarget>& gpu = target.gpu;
  switch (schedules == Schedules::kDefault ? KernelClass::kLoopNest : Classify(fused, target)) {
    case KernelClass::kContraction:
      return {gpu ? gpu::GenerateContraction(fused, *gpu)
                  : cpu::GenerateContraction(fused, target)};
    case KernelClass::kDepthwise:
      return {gpu ? gpu::GenerateDepthwise(fused, *gpu) : cpu::GenerateDepthwise(fused, target)};
    default:
      return gpu ? gpu::GenerateLoopNests(fused, *gpu)
                 : std::vector{cpu::GenerateLoopNest(fused, target)};
  }
}

void DropUnusedBuffers(loop::Kernel& kernel) {
  std::set<loop::Buffer> used;
  ForEachAccess(kernel.body, [&](const loop::Buffer& buffer, const Expr&) { used.insert(buffer); });
  std::erase_if(kernel.buffers, [&](const loop::Buffer& buffer) { return !used.contains(buffer); });
}

}  // namespace

std::vector<ScheduledKernel> Schedule(const FusedKernel& fused, const Target& target,
                                      Schedules schedules) {
  if (IsEmpty(fused.result())) return {};
  std::vector<ScheduledKernel> kernels;
  for (loop::Kernel& kernel : Generate(fused, target, schedules)) {
    DropUnusedBuffers(kernel);
    const Dispatch whole{ExtentOf(kernel.task)};
    kernels.push_back({std::move(kernel), {whole}});
    if (target.gpu && target.gpu->has_windows) gpu::FitBindings(kernels.back(), fused, *target.gpu);
  }
  if (fused.anchor() == nullptr || !fused.anchor()->op->update) return kernels;
  if (std::optional<ScheduledKernel> steps = ScheduleUpdate(fused, target)) {
    DropUnusedBuffers(steps->kernel);
    kernels.push_back(*std::move(steps));
  }
  return kernels;
}

int PanelWidth(const Target& target, DType dtype, const Size& rows, const Size& columns) {
  return target.gpu ? gpu::PanelWidth(*target.gpu, rows, columns)
                    : cpu::PanelWidth(target, dtype, rows, columns);
}

}  // namespace ferry
