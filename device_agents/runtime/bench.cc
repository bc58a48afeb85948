#include "device_agents/runtime/bench.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <thread>

#include "common/environment.h"
#include "common/status.h"
#include "device_agents/runtime/sensors.h"
#include "device_agents/runtime/statistics.h"

namespace ferry {
namespace {

constexpr absl::Duration kBatchTime = absl::Milliseconds(100);

// Six samples give an interval, but so few agree by luck too often when one looks repeatedly.
constexpr size_t kMinSamples = 20;

// From here on the stop rule is tried only when the count has doubled, as it reads every sample. A
// model of microseconds gets here well within its first batch.
constexpr size_t kManySamples = 1024;

constexpr double kLeastRate = 0.001;
constexpr double kGreatestRate = 1e6;

// How long a wait may leave a cancellation unseen. Shorter naps would keep the core from the deep
// sleep whose cost a paced benchmark is there to show.
constexpr absl::Duration kNapTime = absl::Milliseconds(50);

bool IsTight(std::span<const double> samples, double precision) {
  if (samples.size() < kMinSamples) return false;
  const double median = Median(samples);
  const Interval interval = MedianInterval95(samples);
  return median - interval.low < precision * median && interval.high - median < precision * median;
}

// `due` says that a batch ends here, and `next_start` is when another run would.
bool IsDone(const BenchOptions& options, std::span<const double> samples, bool due,
            absl::Duration next_start) {
  if (options.duration > absl::ZeroDuration()) return next_start >= options.duration;
  if (options.runs > 0) return std::cmp_equal(samples.size(), options.runs);
  const bool look = samples.size() < kManySamples ? due : std::has_single_bit(samples.size());
  return next_start >= options.max_time || (look && IsTight(samples, options.precision));
}

void Report(const BenchOptions& options, Conditions conditions, absl::Duration elapsed,
            size_t reported, BenchResult& result) {
  if (conditions.temperature_c || conditions.clock_mhz || conditions.other_load) {
    conditions.samples = std::ssize(result.samples_ms);
    conditions.elapsed = elapsed;
    result.conditions.push_back(conditions);
    if (options.on_conditions) options.on_conditions(conditions);
  }
  if (options.on_samples) options.on_samples(std::span(result.samples_ms).subspan(reported));
}

}  // namespace

BenchHost ThisHost(const proto::DeviceInfo& device, const CallOptions& call) {
  const auto wait_until = [&call](absl::Duration time) {
    Watchdog watchdog(call);
    while (MonotonicTime() < time) {
      watchdog.Check();
      std::this_thread::sleep_for(
          absl::ToChronoNanoseconds(std::min(time - MonotonicTime(), kNapTime)));
    }
  };
  return {.clock = MonotonicTime,
          .wait_until = wait_until,
          .sense = [sensors = Sensors(device, Environment("FERRY_SYSTEM_ROOT"))]() mutable {
            return sensors.Read();
          }};
}

void CheckBenchOptions(const BenchOptions& options) {
  if (options.runs < 0) Fail("the count of runs is %d, but cannot be negative", options.runs);
  if (!(options.precision >= 0)) {
    Fail("the precision is %g, but must be a fraction such as 0.01", options.precision);
  }
  const bool usable_rate = options.rate_hz >= kLeastRate && options.rate_hz <= kGreatestRate;
  if (options.rate_hz != 0 && !usable_rate) {
    Fail("the rate is %g, but must be from %g to %.0f runs a second", options.rate_hz, kLeastRate,
         kGreatestRate);
  }
  if (options.duration < absl::ZeroDuration() || options.duration == absl::InfiniteDuration()) {
    Fail("the duration is %s, but must be a finite time above 0",
         absl::FormatDuration(options.duration));
  }
  if (options.runs > 0 && options.duration > absl::ZeroDuration()) {
    Fail("a count of runs and a duration each say when to stop; give only one");
  }
}

BenchResult RunBench(const BenchOptions& options, const std::function<absl::Duration()>& run,
                     const BenchHost& host) {
  CheckBenchOptions(options);
  BenchResult result;
  // The next reading gives the load since this one. It comes first, so as to cool no cache.
  host.sense();
  const absl::Duration warm = host.clock() + options.warm_up;
  result.first_run = run();
  while (host.clock() < warm) run();

  const bool paced = options.rate_hz > 0;
  // Rounded up, so that a second at 30 Hz has no room for a 31st run.
  const absl::Duration period = absl::Nanoseconds(paced ? std::ceil(1e9 / options.rate_hz) : 0);
  const absl::Duration spacing = options.duration / kMaxSustainedSamples;
  // Even the first sample follows a pause.
  const absl::Duration begin = host.clock() + period;
  absl::Duration start = begin;
  absl::Duration next_kept = begin;
  absl::Duration batch_end = begin + kBatchTime;
  size_t reported = 0;
  for (bool done = false; !done;) {
    if (paced) host.wait_until(start);
    const double sample = absl::ToDoubleMilliseconds(run());
    // Going by a run's end instead would favour the slow ones.
    if (start >= next_kept) {
      result.samples_ms.push_back(sample);
      next_kept = start + spacing;
    }
    const absl::Duration now = host.clock();
    // A run that is late delays the rest, which do not crowd together to catch up.
    start = std::max(start + period, now);
    done = IsDone(options, result.samples_ms, now >= batch_end, start - begin);
    if ((done || now >= batch_end) && reported < result.samples_ms.size()) {
      Report(options, host.sense(), now - begin, reported, result);
      reported = result.samples_ms.size();
      batch_end = host.clock() + kBatchTime;
    }
  }
  return result;
}

std::optional<std::string> TimingWarning(const proto::DeviceInfo& device) {
  if (!device.cpu().emulator().empty()) {
    return absl::StrFormat("%s is emulated by %s, so its times say nothing of a real processor",
                           device.id(), device.cpu().emulator());
  }
  if (!device.gpu().software()) return std::nullopt;
  return device.id() + " is a software driver, so its times say nothing of a real GPU";
}

}  // namespace ferry
