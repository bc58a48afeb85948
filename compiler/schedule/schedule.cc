#include "compiler/schedule/schedule.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/cpu/tile.h"
#include "compiler/schedule/gpu/generators.h"
#include "compiler/schedule/gpu/tile.h"
#include "compiler/schedule/gpu/windows.h"
#include "compiler/schedule/kernel_class.h"
#include "compiler/schedule/multiply_adds.h"
#include "compiler/schedule/update.h"

namespace ferry {
namespace {

std::vector<loop::Kernel> Generate(const FusedKernel& fused, const Target& target,
                                   Schedules schedules) {
  const std::optional<GpuTarget>& gpu = target.gpu;
  switch (schedules == Schedules::kDefault ? KernelClass::kLoopNest : Classify(fused, target)) {
    case KernelClass::kContraction:
      return {gpu ? gpu::GenerateContraction(fused, *gpu)
                  : cpu::GenerateContraction(fused, target)};
    case KernelClass::kDepthwise:
      return {gpu ? gpu::GenerateDepthwise(fused, *gpu) : cpu::GenerateDepthwise(fused, target)};
    case KernelClass::kWinograd: return {cpu::GenerateWinograd(fused, target)};
    case KernelClass::kSparse: return {cpu::GenerateSparse(fused, target)};
    case KernelClass::kChain: return {cpu::GenerateChain(fused, target)};
    case KernelClass::kMultiplyAdds: return {GenerateMultiplyAdds(fused, target)};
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
  if (Product(fused.result().shape()) == 0) return {};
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

bool IsPanelWidth(const Target& target, DType dtype, int64_t width) {
  return target.gpu ? gpu::IsPanelWidth(width) : cpu::IsPanelWidth(target, dtype, width);
}

int PanelWidth(const Target& target, DType dtype, const PanelFormat& format, const Size& rows,
               const Size& columns) {
  if (target.gpu) return gpu::PanelWidth(*target.gpu, rows, columns);
  const int width = cpu::PanelWidth(cpu::ForFormat(target, format), dtype, rows, columns);
  // Each vector of codes is unpacked once for a tile, which should therefore be tall.
  return format.kind == PanelFormat::Kind::kCodes ? std::min(width, 2 * target.Lanes(dtype))
                                                  : width;
}

}  // namespace ferry
