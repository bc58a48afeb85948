#include "client/profile/profile.h"

#include <algorithm>

#include "client/manifest_summary.h"
#include "client/profile/ceiling.h"
#include "common/status.h"
#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/variant.h"

namespace ferry {

proto::Profile TakeProfile(const Rig& rig, Executable& executable, const proto::Manifest& manifest,
                           std::span<const Tensor> arguments, int runs) {
  const proto::DeviceInfo& device = rig.device.info();
  const ProfileResult result = OrThrow(executable.Profile(arguments, runs, rig.call));
  proto::Profile profile;
  profile.set_device(device.id());
  profile.set_target(executable.load_report().target);
  profile.set_threads(executable.load_report().threads);
  profile.set_runs(result.runs);
  profile.set_total_ms(absl::ToDoubleMilliseconds(result.total_time));
  *profile.mutable_ceiling() = MeasureCeiling(rig);
  if (const auto warning = TimingWarning(device)) profile.add_warnings(*warning);

  const proto::Variant& variant = manifest.variants(OrThrow(ChooseVariant(manifest, device)));
  const std::vector<KernelSummary> kernels = KernelsOf(variant);
  if (kernels.size() != result.steps.size()) Bug("the device timed another module's launches");
  for (size_t i = 0; i < kernels.size(); ++i) {
    const StepProfile& step = result.steps[i];
    if (step.calls == 0) continue;
    proto::KernelProfile& kernel = *profile.add_kernels();
    kernel.set_name(kernels[i].name);
    kernel.mutable_nodes()->Add(kernels[i].nodes.begin(), kernels[i].nodes.end());
    kernel.set_ms(absl::ToDoubleMilliseconds(step.time));
    kernel.set_calls(step.calls);
    kernel.set_flops(step.flops);
    kernel.set_bytes(step.bytes);
    const auto [compute_ms, memory_ms] = LeastTimesFor(profile.ceiling(), kernel);
    kernel.set_ceiling_share(kernel.ms() > 0 ? std::max(compute_ms, memory_ms) / kernel.ms() : 0);
    kernel.set_bound(compute_ms >= memory_ms ? "compute" : "memory");
  }
  if (variant.segments().empty()) return profile;
  proto::KernelProfile& control = *profile.add_kernels();
  control.set_name("control");
  for (const SerialSummary& serial : SerialOperatorsOf(variant))
    control.mutable_nodes()->Add(serial.nodes.begin(), serial.nodes.end());
  control.set_ms(absl::ToDoubleMilliseconds(result.control_time));
  control.set_calls(1);
  return profile;
}

}  // namespace ferry
