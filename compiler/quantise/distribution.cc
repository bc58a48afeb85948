#include "compiler/quantise/distribution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

namespace ferry::quantise {
namespace {

constexpr int kDroppedBits = 16;
constexpr double kSteps = 255;
// The product of two steps is then still a normal float32.
constexpr double kLeastStep = 1e-18;
// Each end of a range is tried at this many shares of itself, down to an eighth.
constexpr int kShares = 49;
constexpr double kSharesPerOctave = 16;

struct Bin {
  double value;
  double count;
};

// Rounding is taken as even noise, as a bin may be wider than a step.
double SquaredError(const std::vector<Bin>& bins, const Grid& grid) {
  const double step = grid.step;
  const double low = -grid.zero * step;
  const double high = (kSteps - grid.zero) * step;
  double sum = 0;
  for (const auto& [value, count] : bins) {
    const double clipped = value - std::clamp(value, low, high);
    sum += count * (clipped * clipped + std::min(step * step / 12, value * value));
  }
  return sum;
}

}  // namespace

Grid GridOver(double low, double high) {
  if (low == high) return {};
  // Rounding the zero moves the grid, so the step is then widened to cover both ends again.
  const double zero = std::clamp(std::round(-low / (high - low) * kSteps), low < 0 ? 1.0 : 0.0,
                                 high > 0 ? kSteps - 1 : kSteps);
  const double step =
      std::max({low < 0 ? -low / zero : 0, high > 0 ? high / (kSteps - zero) : 0, kLeastStep});
  return {.step = static_cast<float>(step), .zero = static_cast<int>(zero)};
}

Distribution::Distribution(int axis) : axis_(axis), bins_(size_t{1} << (32 - kDroppedBits)) {}

Distribution Distribution::OfRangeAlone() {
  Distribution small;
  small.bins_ = std::vector<int64_t>();
  return small;
}

void Distribution::Add(const Tensor& tensor) {
  if (tensor.elements() == 0) return;
  count_ += tensor.elements();
  const Dims& dims = tensor.dims();
  const int64_t run =
      std::accumulate(dims.begin() + axis_ + 1, dims.end(), int64_t{1}, std::multiplies());
  channels_.resize(axis_ < 0 ? 1 : dims[axis_]);
  for (std::span<const float> rest = tensor.As<float>(); !rest.empty();) {
    for (Channel& channel : channels_) {
      Channel seen = channel;
      for (const float x : rest.first(run)) {
        if (!bins_.empty()) ++bins_[std::bit_cast<uint32_t>(x) >> kDroppedBits];
        seen = {std::min(seen.low, x), std::max(seen.high, x), seen.sum + x,
                seen.squares + double{x} * x};
      }
      channel = seen;
      rest = rest.subspan(run);
    }
  }
}

bool Distribution::is_finite() const { return std::isfinite(whole().squares); }

Distribution::Channel Distribution::whole() const {
  Channel all;
  for (const auto& [low, high, sum, squares] : channels_) {
    all = {std::min(all.low, low), std::max(all.high, high), all.sum + sum, all.squares + squares};
  }
  return all;
}

Grid Distribution::BestGrid() const {
  const Channel all = whole();
  std::vector<Bin> bins;
  for (uint32_t i = 0; i < bins_.size(); ++i) {
    if (bins_[i] == 0) continue;
    const auto middle = std::bit_cast<float>(i << kDroppedBits | 1U << (kDroppedBits - 1));
    bins.push_back({std::clamp(middle, all.low, all.high), static_cast<double>(bins_[i])});
  }
  double low = all.low;
  double high = all.high;
  double least = SquaredError(bins, GridOver(low, high));
  const auto consider = [&](double other_low, double other_high) {
    const double error = SquaredError(bins, GridOver(other_low, other_high));
    if (error < least) std::tie(least, low, high) = std::tuple(error, other_low, other_high);
  };
  // The ends meet only in the step, so two rounds settle them.
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < kShares; ++i) consider(low, all.high * std::exp2(-i / kSharesPerOctave));
    for (int i = 0; i < kShares; ++i) consider(all.low * std::exp2(-i / kSharesPerOctave), high);
  }
  return GridOver(low, high);
}

}  // namespace ferry::quantise
