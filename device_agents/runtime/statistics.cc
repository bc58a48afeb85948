#include "device_agents/runtime/statistics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace ferry {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The sample that `rank` others precede. Reorders them.
double Ranked(std::vector<double>& samples, size_t rank) {
  const auto nth = samples.begin() + static_cast<std::ptrdiff_t>(rank);
  std::ranges::nth_element(samples, nth);
  return *nth;
}

// The greatest k such that, with a probability of at most 2.5%, no more than k of n samples fall
// below the true median; or 0. That count is binomial.
size_t LowRank(size_t n) {
  // Weights are relative to that of the middle count, n/2, and run down from it.
  std::vector<double> weights = {1};
  for (size_t k = n / 2; k > 0 && weights.back() > 1e-18; --k) {
    weights.push_back(weights.back() * static_cast<double>(k) / static_cast<double>(n - k + 1));
  }
  double tail = std::accumulate(weights.begin(), weights.end(), 0.0);
  const double total = (2 * tail) - (n % 2 == 0 ? 1 : 0);
  size_t rank = n / 2;
  for (size_t i = 0; rank > 0 && tail > 0.025 * total; ++i, --rank) tail -= weights[i];
  return rank;
}

}  // namespace

double Percentile(std::span<const double> samples, double percent) {
  if (samples.empty()) return kNaN;
  std::vector<double> copy(samples.begin(), samples.end());
  const double rank = std::clamp(percent / 100, 0.0, 1.0) * static_cast<double>(copy.size() - 1);
  const double below = Ranked(copy, static_cast<size_t>(std::floor(rank)));
  const double above = Ranked(copy, static_cast<size_t>(std::ceil(rank)));
  return std::lerp(below, above, rank - std::floor(rank));
}

double Median(std::span<const double> samples) { return Percentile(samples, 50); }

Interval MedianInterval95(std::span<const double> samples) {
  if (samples.empty()) return {kNaN, kNaN};
  std::vector<double> copy(samples.begin(), samples.end());
  const size_t rank = LowRank(copy.size());
  return {Ranked(copy, rank), Ranked(copy, copy.size() - 1 - rank)};
}

}  // namespace ferry
