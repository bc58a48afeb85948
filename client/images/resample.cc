#include "client/images/resample.h"

#include <algorithm>
#include <cmath>

namespace ferry {
namespace {

// The weights of a run of source pixels. They sum to 1.
struct Filter {
  int64_t first;
  std::vector<float> weights;
};

std::vector<Filter> FiltersFor(int64_t size, Framing framing) {
  const double step = static_cast<double>(size) / static_cast<double>(framing.resized);
  const double radius = std::max(step, 1.0);
  // Halves go to the even side, as in torchvision's CenterCrop.
  const double margin = std::nearbyint(static_cast<double>(framing.resized - framing.kept) / 2);
  std::vector<Filter> filters(framing.kept);
  for (int64_t i = 0; i < framing.kept; ++i) {
    const double centre = (margin + static_cast<double>(i) + 0.5) * step;
    Filter& filter = filters[i];
    filter.first = std::max<int64_t>(std::llround(centre - radius), 0);
    double sum = 0;
    for (int64_t at = filter.first; at < std::min<int64_t>(std::llround(centre + radius), size);
         ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / radius;
      sum += filter.weights.emplace_back(std::max(1 - distance, 0.0));
    }
    for (float& weight : filter.weights) weight /= static_cast<float>(sum);
  }
  return filters;
}

}  // namespace

std::vector<float> Resample(const Image& image, Framing across, Framing down) {
  const std::vector<Filter> columns = FiltersFor(image.width, across);
  const int channels = image.channels;
  std::vector<float> result;
  result.reserve(down.kept * across.kept * channels);
  // Only the source's columns that the crop needs are blended.
  const int64_t left = columns.front().first;
  const int64_t width = columns.back().first + std::ssize(columns.back().weights) - left;
  std::vector<float> line;
  for (const Filter& row : FiltersFor(image.height, down)) {
    line.assign(width * channels, 0);
    for (int64_t y = row.first; const float weight : row.weights) {
      const int64_t start = y++ * image.width + left;
      for (int64_t x = 0; x < width; ++x) {
        for (int c = 0; c < channels; ++c)
          line[x * channels + c] += weight * image.Sample(start + x, c);
      }
    }
    for (const Filter& column : columns) {
      for (int c = 0; c < channels; ++c) {
        float sum = 0;
        for (int64_t x = column.first - left; const float weight : column.weights) {
          sum += weight * line[x++ * channels + c];
        }
        result.push_back(sum);
      }
    }
  }
  return result;
}

}  // namespace ferry
