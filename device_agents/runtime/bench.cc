#include "device_agents/runtime/bench.h"

#include <bit>
#include <span>

#include "common/status.h"
#include "device_agents/runtime/statistics.h"

namespace ferry {
namespace {

constexpr absl::Duration kBatchTime = absl::Milliseconds(100);

// Six samples give an interval, but so few agree by luck too often when one looks repeatedly.
constexpr size_t kMinSamples = 20;

// From here on the stop rule is tried only when the count has doubled, as it reads every sample. A
// model of microseconds gets here well within its first batch.
constexpr size_t kManySamples = 1024;

void Validate(const BenchOptions& options) {
  if (options.runs < 0) Fail("the count of runs is %d, but cannot be negative", options.runs);
  if (!(options.precision >= 0)) {
    Fail("the precision is %g, but must be a fraction such as 0.01", options.precision);
  }
}

bool IsTight(std::span<const double> samples, double precision) {
  if (samples.size() < kMinSamples) return false;
  const double median = Median(samples);
  const Interval interval = MedianInterval95(samples);
  return median - interval.low < precision * median && interval.high - median < precision * median;
}

}  // namespace

BenchResult RunBench(const BenchOptions& options, const std::function<absl::Duration()>& run,
                     const std::function<absl::Duration()>& clock) {
  Validate(options);
  BenchResult result;
  const absl::Duration warm = clock() + options.warm_up;
  result.first_run = run();
  while (clock() < warm) run();

  std::vector<double>& samples = result.samples_ms;
  const absl::Duration time_up = clock() + options.max_time;
  absl::Duration batch_end = clock() + kBatchTime;
  size_t reported = 0;
  for (bool done = false; !done;) {
    samples.push_back(absl::ToDoubleMilliseconds(run()));
    const absl::Duration now = clock();
    const size_t count = samples.size();
    if (options.runs > 0) {
      done = std::cmp_equal(count, options.runs);
    } else {
      const bool look = count < kManySamples ? now >= batch_end : std::has_single_bit(count);
      done = now >= time_up || (look && IsTight(samples, options.precision));
    }
    if (done || now >= batch_end) {
      if (options.on_samples) options.on_samples(std::span(samples).subspan(reported));
      reported = count;
      batch_end = clock() + kBatchTime;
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
