#include "device_agents/runtime/profile.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

constexpr int kMaxRuns = 1000;
// When the count is not given.
constexpr size_t kFewestRuns = 3;
constexpr size_t kMostRuns = 200;
constexpr absl::Duration kTime = absl::Seconds(2);

absl::Duration TotalOf(const TimedRun& run) {
  absl::Duration total = run.control_time;
  for (const StepProfile& step : run.steps) total += step.time;
  return total;
}

// Drops the fastest quarter and the slowest. Unlike medians, the means of what is left add up.
template <typename Run, typename Time>
std::span<const Run> MiddleHalf(std::vector<Run>& runs, const Time& time) {
  std::ranges::sort(runs, {}, time);
  const size_t dropped = (runs.size() + 1) / 4;
  return std::span(runs).subspan(dropped, runs.size() - (2 * dropped));
}

}  // namespace

void TimedRun::Add(const Plan& plan, std::span<const absl::Duration> times) {
  for (size_t i = 0; i < times.size(); ++i) {
    StepProfile& step = steps[plan.program->first_launch + i];
    step.time += times[i];
    step.calls += 1;
    step.flops += static_cast<double>(plan.launches[i].flops);
    step.bytes += static_cast<double>(plan.launches[i].bytes);
  }
}

ProfileResult RunProfile(int runs, size_t launches, const std::function<absl::Duration()>& plain,
                         const std::function<void(TimedRun&)>& timed) {
  if (runs < 0 || runs > kMaxRuns)
    Fail("the count of runs is %d, but must be from 1 to %d", runs, kMaxRuns);
  const auto timed_run = [&] {
    TimedRun run = {std::vector<StepProfile>(launches)};
    timed(run);
    return run;
  };
  timed_run();
  std::vector<absl::Duration> totals;
  std::vector<TimedRun> all;
  const absl::Duration end = MonotonicTime() + kTime;
  while (runs > 0 ? std::ssize(all) < runs
                  : all.size() < kFewestRuns || (all.size() < kMostRuns && MonotonicTime() < end)) {
    totals.push_back(plain());
    all.push_back(timed_run());
  }

  ProfileResult result = {.steps = all[0].steps, .runs = static_cast<int>(all.size())};
  for (StepProfile& step : result.steps) step.time = absl::ZeroDuration();
  const std::span<const TimedRun> middle = MiddleHalf(all, TotalOf);
  for (const TimedRun& run : middle) {
    result.control_time += run.control_time / std::ssize(middle);
    for (size_t i = 0; i < launches; ++i)
      result.steps[i].time += run.steps[i].time / std::ssize(middle);
  }
  for (const absl::Duration time : MiddleHalf(totals, std::identity()))
    result.total_time += time / std::ssize(middle);
  return result;
}

}  // namespace ferry
