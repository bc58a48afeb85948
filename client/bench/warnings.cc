#include "client/bench/warnings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>

#include "common/text.h"
#include "device_agents/runtime/bench.h"

namespace ferry {
namespace {

using Warning = std::optional<std::string>;

// A quiet machine's times and clock wander by a few percent.
constexpr double kNotableChange = 0.1;
// With six samples in each third, the two ends lie apart by chance once in about 460 times.
constexpr size_t kLeastForDrift = 18;
// A change that is over sooner is a hiccup.
constexpr double kLeastDriftMilliseconds = 200;
// So that one odd reading at either end is outvoted.
constexpr size_t kLeastForThrottling = 7;

// The agent, and a hub or a client on the same machine, take a little too.
constexpr double kNotableCores = 0.4;
constexpr double kNotableShareOfCores = 0.1;
constexpr absl::Duration kLeastLoadTime = absl::Seconds(1);

std::span<const double> FirstThird(std::span<const double> all) {
  return all.first((all.size() + 2) / 3);
}
std::span<const double> LastThird(std::span<const double> all) {
  return all.last((all.size() + 2) / 3);
}

// A sensor's medians over the first third of its readings, and over the last.
struct Trend {
  double first = 0;
  double last = 0;
  size_t readings = 0;
};

Trend TrendOf(const BenchReport& report, std::optional<double> Conditions::* sensor) {
  std::vector<double> values;
  for (const Conditions& conditions : report.conditions) {
    if (const std::optional<double>& value = conditions.*sensor) values.push_back(*value);
  }
  return {Median(FirstThird(values)), Median(LastThird(values)), values.size()};
}

std::string TemperatureClause(const BenchReport& report) {
  const Trend heat = TrendOf(report, &Conditions::temperature_c);
  if (heat.readings == 0) return "";
  return absl::StrFormat("; the temperature went from %.0f to %.0f C", heat.first, heat.last);
}

Warning Unsure(const BenchReport& report, const BenchOptions& options) {
  if (options.runs > 0 || options.duration > absl::ZeroDuration()) return std::nullopt;
  const double doubt =
      std::max(report.median_ms - report.ci95_ms.low, report.ci95_ms.high - report.median_ms);
  if (doubt <= options.precision * report.median_ms) return std::nullopt;
  return absl::StrFormat("time ran out with the median known only to within %.1f%%",
                         100 * doubt / report.median_ms);
}

Warning Drift(const BenchReport& report, const BenchOptions& options) {
  const std::vector<double>& samples = report.samples_ms;
  const double pauses_ms =
      options.rate_hz > 0 ? 1e3 * static_cast<double>(samples.size()) / options.rate_hz : 0;
  const double span_ms = std::max({std::accumulate(samples.begin(), samples.end(), 0.0), pauses_ms,
                                   absl::ToDoubleMilliseconds(options.duration)});
  if (samples.size() < kLeastForDrift || span_ms < kLeastDriftMilliseconds) return std::nullopt;

  const double first = Median(FirstThird(samples));
  const double last = Median(LastThird(samples));
  const Interval early = MedianInterval95(FirstThird(samples));
  const Interval late = MedianInterval95(LastThird(samples));
  const bool apart = late.low > early.high || late.high < early.low;
  if (!apart || std::abs(last - first) <= kNotableChange * first) return std::nullopt;

  std::string text = absl::StrFormat("the times are drifting, from %s at first to %s at the end%s",
                                     FormatMilliseconds(first), FormatMilliseconds(last),
                                     TemperatureClause(report));
  if (const Trend clock = TrendOf(report, &Conditions::clock_mhz); clock.readings > 0) {
    absl::StrAppendFormat(&text, "; the clock went from %.0f to %.0f MHz", clock.first, clock.last);
  }
  return text + "; use --duration to see where they settle";
}

Warning Throttling(const BenchReport& report, const BenchOptions& options) {
  // Between paced runs, a cool device slows down too.
  if (options.rate_hz > 0) return std::nullopt;
  const Trend clock = TrendOf(report, &Conditions::clock_mhz);
  if (clock.readings < kLeastForThrottling || clock.last >= (1 - kNotableChange) * clock.first) {
    return std::nullopt;
  }
  return absl::StrFormat(
      "the device is throttling: its clock fell from %.0f to %.0f MHz%s; check its cooling and its "
      "power supply",
      clock.first, clock.last, TemperatureClause(report));
}

Warning OtherLoad(const BenchReport& report, const proto::DeviceInfo& device) {
  std::vector<double> loads;
  for (const Conditions& conditions : report.conditions) {
    if (conditions.other_load) loads.push_back(*conditions.other_load);
  }
  if (loads.empty() || report.conditions.back().elapsed < kLeastLoadTime) return std::nullopt;
  const int cores = device.cpu().core_ids_size();
  const double load = Median(loads);
  if (load < std::max(kNotableCores, kNotableShareOfCores * cores)) return std::nullopt;
  return absl::StrFormat(
      "other load kept %.1f of the device's %s busy; stop the other programs, or time it later",
      load, Count(cores, "core"));
}

Warning MissedPace(const BenchReport& report, const BenchOptions& options) {
  if (options.rate_hz == 0) return std::nullopt;
  const double period_ms = 1e3 / options.rate_hz;
  const size_t late =
      std::ranges::count_if(report.samples_ms, [&](double ms) { return ms > period_ms; });
  if (late * 100 <= report.samples_ms.size()) return std::nullopt;
  return absl::StrFormat("%d of %s took longer than the %s that %g Hz allows", late,
                         Count(std::ssize(report.samples_ms), "run"), FormatMilliseconds(period_ms),
                         options.rate_hz);
}

}  // namespace

std::vector<std::string> WarningsOnTimes(const BenchReport& report, const BenchOptions& options,
                                         const proto::DeviceInfo& device) {
  std::vector<std::string> warnings;
  for (const Warning& warning :
       {Unsure(report, options), Drift(report, options), Throttling(report, options),
        OtherLoad(report, device), MissedPace(report, options), TimingWarning(device)}) {
    if (warning) warnings.push_back(*warning);
  }
  return warnings;
}

}  // namespace ferry
