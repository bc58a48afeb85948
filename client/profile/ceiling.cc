#include "client/profile/ceiling.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "common/status.h"
#include "compiler/trials.h"

namespace ferry {
namespace {

constexpr int kSteps = 256;
// Few enough for an emulator, and then as many as take long enough to time.
constexpr int64_t kFewestElements = 1 << 15;
constexpr int64_t kMostElements = 1 << 23;
constexpr absl::Duration kLongEnough = absl::Milliseconds(2);
// Most processors hold the first in L2, the second in L3, and the last in neither.
constexpr std::array<int64_t, 3> kWorkingSets = {128 << 10, 4 << 20, 96 << 20};
// A ceiling is the best of several, as others on the machine can only lower it.
constexpr int kAttempts = 3;

double PerNanosecond(double amount, absl::Duration time) {
  return amount / std::max(absl::ToDoubleNanoseconds(time), 1.0);
}

double MeasureGflops(const Rig& rig, const Target& target) {
  const auto workouts = [&](int64_t elements) {
    return CompileWorkouts(std::vector<Workout>(kAttempts, {elements, kSteps}), target);
  };
  const absl::Duration first = TimeTrials(rig, workouts(kFewestElements), 1, 1)[0].time;
  const double growth = absl::FDivDuration(kLongEnough, std::max(first, absl::Microseconds(1)));
  const int64_t elements =
      std::clamp(static_cast<int64_t>(kFewestElements * growth), kFewestElements, kMostElements);
  const Module module = workouts(elements);
  double best = 0;
  for (int attempt = 0; attempt < (growth > 1 ? kAttempts : 1); ++attempt) {
    for (const StepProfile& step : TimeTrials(rig, module, kAttempts, 3))
      best = std::max(best, PerNanosecond(step.flops, step.time));
  }
  return best;
}

}  // namespace

proto::Ceiling MeasureCeiling(const Rig& rig) {
  const Target target = OrThrow(TargetFor(rig.device.info()));
  proto::Ceiling ceiling;
  ceiling.set_gflops(MeasureGflops(rig, target));
  for (const int64_t bytes : kWorkingSets) {
    const auto steps = Catch([&] {
      const Workout copy = {bytes / static_cast<int64_t>(sizeof(float)), 1};
      return TimeTrials(rig, CompileWorkouts({&copy, 1}, target), 1, 3);
    });
    // A small board may have no room for the largest.
    if (absl::IsResourceExhausted(steps.status()) && ceiling.bandwidths_size() > 0) break;
    proto::Ceiling::Bandwidth& bandwidth = *ceiling.add_bandwidths();
    bandwidth.set_working_set_bytes(bytes);
    bandwidth.set_gb_per_s(PerNanosecond(OrThrow(steps)[0].bytes, (*steps)[0].time));
  }
  // A small set is timed with the cost of its launch, and can be no slower than a large one.
  for (double best = 0; auto& bandwidth : std::views::reverse(*ceiling.mutable_bandwidths())) {
    best = std::max(best, bandwidth.gb_per_s());
    bandwidth.set_gb_per_s(best);
  }
  return ceiling;
}

LeastTimes LeastTimesFor(const proto::Ceiling& ceiling, const proto::KernelProfile& kernel) {
  const double bytes_per_call =
      kernel.bytes() / static_cast<double>(std::max<int64_t>(kernel.calls(), 1));
  double gb_per_s = ceiling.bandwidths(0).gb_per_s();
  for (const proto::Ceiling::Bandwidth& bandwidth : ceiling.bandwidths()) {
    // It read and wrote each byte.
    if (bytes_per_call >= 2 * static_cast<double>(bandwidth.working_set_bytes()))
      gb_per_s = bandwidth.gb_per_s();
  }
  return {kernel.flops() / ceiling.gflops() / 1e6, kernel.bytes() / gb_per_s / 1e6};
}

}  // namespace ferry
