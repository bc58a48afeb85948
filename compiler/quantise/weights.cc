#include "compiler/quantise/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry::quantise {
namespace {

constexpr float kLargestWeight = 127;
constexpr float kLeastStep = 1e-18F;
// A channel's factor is its share of the largest range, to one of these powers.
constexpr std::array kPowers = {0.25, 0.5, 0.75};
// Other inputs wake other channels than the samples did. So each counts as wide as all but this
// share of them, and only those that stand out are set apart.
constexpr double kOutlyingShare = 0.05;
constexpr double kLeastFactor = 1.0 / 32;
// Factors are used if they divide the noise's power by this.
constexpr double kWorthwhileGain = 1.5;

float FactorOf(const Grid& grid, int64_t channel) {
  return grid.factors.empty() ? 1 : grid.factors[channel];
}

int64_t OutputChannels(const Layer& layer) {
  const Dims& dims = layer.weights().dims();
  return layer.node->Is("conv") ? dims.front() : dims.back();
}

// Calls `visit` with each weight in order, times its factor, and its input and output channels.
template <typename Visit>
void ForEachWeight(const Layer& layer, const Grid& input, Visit visit) {
  const Dims& dims = layer.weights().dims();
  const std::span<const float> weights = layer.weights().As<float>();
  auto next = weights.begin();
  const auto take = [&](int64_t in, int64_t out) { visit(*next++ * FactorOf(input, in), in, out); };
  if (layer.node->Is("matmul")) {
    for (int64_t row = 0; next != weights.end(); ++row) {
      const int64_t in = row % dims.end()[-2];
      for (int64_t out = 0; out < dims.back(); ++out) take(in, out);
    }
    return;
  }
  const int64_t taps = std::ssize(weights) / dims[0] / dims[1];
  const int64_t outputs_per_group = dims[0] / Call(*layer.node).Int("groups");
  for (int64_t out = 0; out < dims[0]; ++out) {
    const int64_t first = out / outputs_per_group * dims[1];
    for (int64_t in = first; in < first + dims[1]; ++in) {
      for (int64_t tap = 0; tap < taps; ++tap) take(in, out);
    }
  }
}

std::vector<float> StepsOf(const Layer& layer, const Grid& input) {
  std::vector<float> steps(OutputChannels(layer));
  ForEachWeight(layer, input, [&](float weight, int64_t, int64_t out) {
    steps[out] = std::max(steps[out], std::abs(weight));
  });
  for (float& step : steps) step = std::max(step / kLargestWeight, kLeastStep);
  return steps;
}

// In proportion to the power that rounding both operands adds to the layer's results.
double Noise(const Layer& layer, const Distribution& input, const Grid& grid) {
  const std::vector<float> steps = StepsOf(layer, grid);
  std::vector<double> powers;
  for (const Distribution::Channel& channel : input.channels()) {
    const double factor = FactorOf(grid, std::ssize(powers));
    powers.push_back(channel.squares / input.count() / (factor * factor));
  }
  double noise = 0;
  ForEachWeight(layer, grid, [&](double weight, int64_t in, int64_t out) {
    noise += weight * weight * grid.step * grid.step + powers[in] * steps[out] * steps[out];
  });
  return noise;
}

Grid WithFactors(const Distribution& input, double power) {
  const auto reach = [](const Distribution::Channel& c) { return std::max(-c.low, c.high); };
  std::vector<float> reaches;
  std::ranges::transform(input.channels(), std::back_inserter(reaches), reach);
  std::ranges::sort(reaches);
  const double largest = reaches.back();
  const float usual =
      reaches[static_cast<size_t>(static_cast<double>(reaches.size() - 1) * (1 - kOutlyingShare))];
  std::vector<float> factors;
  double low = 0;
  double high = 0;
  for (const Distribution::Channel& channel : input.channels()) {
    const double share = std::max(reach(channel), usual) / largest;
    const double factor = std::max(std::pow(share, power), kLeastFactor);
    factors.push_back(static_cast<float>(factor));
    low = std::min(low, channel.low / factor);
    high = std::max(high, channel.high / factor);
  }
  Grid grid = GridOver(low, high);
  grid.factors = std::move(factors);
  return grid;
}

}  // namespace

RoundedWeights RoundWeights(const Layer& layer, const Distribution& input, const Grid& grid) {
  const std::vector<float> steps = StepsOf(layer, grid);
  const bool is_conv = layer.node->Is("conv");
  // A stack of matrices has no one mean for each column.
  const bool has_means =
      input.axis() == layer.channel_axis() && (is_conv || layer.weights().rank() == 2);
  std::vector<double> means;
  for (const Distribution::Channel& channel : input.channels()) {
    means.push_back(channel.sum / input.count() / FactorOf(grid, std::ssize(means)));
  }
  Tensor values(DType::kInt8, layer.weights().dims());
  std::vector<double> lost(steps.size());
  int8_t* next = values.AsMutable<int8_t>().data();
  ForEachWeight(layer, grid, [&](float weight, int64_t in, int64_t out) {
    const float rounded = std::rint(weight / steps[out]);
    *next++ = static_cast<int8_t>(rounded);
    if (has_means) lost[out] += means[in] * (weight - rounded * steps[out]);
  });
  const auto along_outputs = [&](const std::vector<double>& numbers, int rank) {
    Dims dims(is_conv ? rank : 1, 1);
    dims[0] = std::ssize(numbers);
    return Tensor::FromDoubles(DType::kFloat32, dims, numbers);
  };
  return {values, along_outputs({steps.begin(), steps.end()}, values.rank()),
          along_outputs(lost, values.rank() - 1)};
}

std::optional<Grid> BalancedGrid(const Layer& layer, const Distribution& input, const Grid& plain) {
  if (input.axis() != layer.channel_axis() || input.whole().squares == 0) return std::nullopt;
  std::optional<Grid> best;
  double least = Noise(layer, input, plain) / kWorthwhileGain;
  for (const double power : kPowers) {
    Grid grid = WithFactors(input, power);
    const double noise = Noise(layer, input, grid);
    if (noise >= least) continue;
    least = noise;
    best = std::move(grid);
  }
  return best;
}

}  // namespace ferry::quantise
