#include "client/bench/ratio.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

namespace ferry {
namespace {

// Every look at the interval is a chance to stop on a fluke, so there are few.
constexpr std::array<size_t, 5> kLooks = {10, 20, 40, 80, 160};
// Of the interval's logarithms.
constexpr double kWantedWidth = 0.02;
// How many times the usual time a ratio in doubt may take.
constexpr int kOvertime = 6;
// A coarse clock may give a time of 0.
constexpr double kLeastTime = 1e-6;

// The greatest k such that the signed-rank sum of n values that lie evenly about 0 is k or less
// with a probability of at most 0.5%; or 0.
size_t LowRank(size_t n) {
  std::vector<double> chance((n * (n + 1) / 2) + 1);
  chance[0] = 1;
  for (size_t rank = 1; rank <= n; ++rank) {
    for (size_t sum = chance.size(); sum-- > 0;) {
      chance[sum] = (chance[sum] + (sum >= rank ? chance[sum - rank] : 0)) / 2;
    }
  }
  size_t k = 0;
  double tail = chance[0] + chance[1];
  while (tail <= 0.005) tail += chance[++k + 1];
  return k;
}

bool IsSettled(const Ratio& ratio, const Interval& thresholds) {
  const double width = ratio.ci99.high / ratio.ci99.low;
  const auto is_far = [&](double threshold) {
    return threshold < ratio.ci99.low / width || threshold > ratio.ci99.high * width;
  };
  return std::log(width) <= kWantedWidth || (is_far(thresholds.low) && is_far(thresholds.high));
}

// The estimate is past a threshold, but its interval is not.
bool IsInDoubt(const Ratio& ratio, const Interval& thresholds) {
  return (ratio.value > thresholds.high && ratio.ci99.low <= thresholds.high) ||
         (ratio.value < thresholds.low && ratio.ci99.high >= thresholds.low);
}

}  // namespace

Ratio EstimateRatio(std::span<const double> ratios) {
  std::vector<double> means;
  for (size_t i = 0; i < ratios.size(); ++i) {
    for (size_t j = 0; j <= i; ++j) means.push_back(std::sqrt(ratios[i] * ratios[j]));
  }
  std::ranges::sort(means);
  const size_t rank = LowRank(ratios.size());
  return {.value = Median(means),
          .ci99 = {means[rank], means[means.size() - 1 - rank]},
          .rounds = static_cast<int>(ratios.size())};
}

Ratio RatioInRounds(const std::function<double(int side)>& time_block,
                    const RoundOptions& options) {
  std::mt19937_64 random(options.seed);
  const absl::Duration start = options.clock();
  bool overtime = false;
  std::vector<double> ratios;
  while (true) {
    // ABBA or BAAB: a steady drift cancels, and nothing periodic can keep in step.
    const int leader = static_cast<int>(random() % 2);
    for (const int first : {leader, 1 - leader}) {
      std::array<double, 2> times{};
      for (const int side : {first, 1 - first})
        times[side] = std::max(time_block(side), kLeastTime);
      ratios.push_back(times[1] / times[0]);
    }
    if (ratios.size() < kLooks.front()) continue;
    const absl::Duration elapsed = options.clock() - start;
    if (ratios.size() == kLooks.back() || elapsed >= kOvertime * options.max_time)
      return EstimateRatio(ratios);
    const bool time_is_up = elapsed >= options.max_time;
    if (std::ranges::count(kLooks, ratios.size()) == 0 && time_is_up == overtime) continue;
    overtime = time_is_up;
    const Ratio ratio = EstimateRatio(ratios);
    if (IsSettled(ratio, options.thresholds)) return ratio;
    if (overtime && !IsInDoubt(ratio, options.thresholds)) return ratio;
  }
}

}  // namespace ferry
