#include "client/profile/trial_times.h"

#include <algorithm>

#include "client/manifest_summary.h"
#include "common/status.h"

namespace ferry {
namespace {

std::vector<Tensor> Seed() { return {Tensor::FromDoubles(DType::kInt32, {}, std::vector{1.0})}; }

}  // namespace

std::vector<StepProfile> TimeTrials(const Rig& rig, const Module& module, size_t count, int runs) {
  const ProfileResult result =
      OrThrow(OrThrow(rig.device.Load(module, rig.load))->Profile(Seed(), runs, rig.call));
  const std::vector<KernelSummary> kernels = KernelsOf(module.manifest.variants(0));
  std::vector<StepProfile> sums(count);
  for (size_t i = 0; i < count; ++i) {
    for (size_t k = 0; k < kernels.size(); ++k) {
      if (std::ranges::count(kernels[k].nodes, std::to_string(i)) == 0) continue;
      sums[i].time += result.steps.at(k).time;
      sums[i].flops += result.steps.at(k).flops;
      sums[i].bytes += result.steps.at(k).bytes;
    }
  }
  return sums;
}

double RunTrial(const Rig& rig, const Module& module) {
  const RunResult result =
      OrThrow(OrThrow(rig.device.Load(module, rig.load))->Run(Seed(), rig.call));
  return result.outputs.at(module.manifest.outputs_size() - 1).DoubleAt(0);
}

}  // namespace ferry
