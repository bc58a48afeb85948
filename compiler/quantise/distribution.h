// What calibration remembers of a value, and the grid of 256 levels that suits it.

#pragma once

#include <cstdint>
#include <vector>

#include "common/tensor.h"

namespace ferry::quantise {

// The uint8 q stands for (q - zero) * step.
struct Grid {
  float step = 1;
  int zero = 0;
  // If there are any, each channel of the last axis is first divided by its own, and a product's
  // weights make up for it.
  std::vector<float> factors;
};

// The grid that holds 0 exactly, and spans a range that includes 0.
Grid GridOver(double low, double high);

// Its size does not depend on how many tensors it has seen.
class Distribution {
 public:
  struct Channel {
    // Their range includes 0.
    float low = 0;
    float high = 0;
    double sum = 0;
    double squares = 0;
  };

  // With an `axis` that is not negative, it also keeps figures for each channel along that.
  explicit Distribution(int axis = -1);
  // One that takes a few bytes, and so has no grid.
  static Distribution OfRangeAlone();

  // Takes float32.
  void Add(const Tensor& tensor);

  int axis() const { return axis_; }
  // Of the elements that each channel has seen.
  double count() const {
    return static_cast<double>(count_) / static_cast<double>(channels_.size());
  }
  bool is_finite() const;
  bool has_grid() const { return is_finite() && !bins_.empty(); }
  // Of all the channels together.
  Channel whole() const;
  const std::vector<Channel>& channels() const { return channels_; }

  // The grid with the least squared error, of rounding and clipping together.
  Grid BestGrid() const;

 private:
  int axis_;
  int64_t count_ = 0;
  // By a float's upper 16 bits. So the bins need no range to be known first, and each is under 1%
  // wide.
  std::vector<int64_t> bins_;
  std::vector<Channel> channels_;
};

}  // namespace ferry::quantise
