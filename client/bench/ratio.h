// How much slower one thing is than another, on a machine whose speed wanders.

#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "absl/time/time.h"
#include "device_agents/runtime/statistics.h"

namespace ferry {

// Ratios between these count as no difference.
inline constexpr Interval kSameSpeed = {0.98, 1.02};

struct Ratio {
  // The second's time over the first's.
  double value = 1;
  Interval ci99;
  int rounds = 0;

  bool different() const { return ci99.low > kSameSpeed.high || ci99.high < kSameSpeed.low; }
};

// From the ratios of independent rounds, of which there must be some: the Hodges-Lehmann estimate
// of their logarithms, with the interval of Wilcoxon's signed-rank test. A few wild rounds move
// neither. Under eight rounds no interval has 99%, and this one is their whole range.
Ratio EstimateRatio(std::span<const double> ratios);

struct RoundOptions {
  // The ratios at which the caller's verdict changes. Rounds stop early once both are far off.
  Interval thresholds = kSameSpeed;
  // There are ten rounds however long they take, and a ratio that seems to be past a threshold has
  // six times as long to show it.
  absl::Duration max_time = absl::Seconds(10);
  // For the order of the turns.
  uint64_t seed = 0;
  std::function<absl::Duration()> clock;
};

// Times both sides in each round, until the ratio is known to about 1%. `time_block` gives the time
// of the first side (0) or the second (1), and must make afresh whatever could favour one of them,
// as the interval covers only what varies from call to call.
Ratio RatioInRounds(const std::function<double(int side)>& time_block, const RoundOptions& options);

}  // namespace ferry
