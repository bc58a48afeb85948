// The inputs that a model is calibrated on. They come one at a time, and all of this throws Error.

#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "common/arrays/feeds.h"

namespace ferry {

struct Sample {
  // For errors: "sample 3", or a file's path.
  std::string name;
  Feeds feeds;
};

// Gives the next, or nothing at the end. A sample owns its tensors.
using Samples = std::function<std::optional<Sample>()>;

// Refuses one that does not suit the inputs, or holds a NaN. Returns the sizes that it gives to
// symbols.
SymbolValues CheckSample(const Sample& sample, const std::vector<Port>& inputs);

// Keeps a few of any number of samples, each as likely as the next, and the same ones every time.
class Reservoir {
 public:
  explicit Reservoir(size_t capacity) : capacity_(capacity) {}

  void Offer(Sample sample);
  size_t offered() const { return offered_; }
  const std::vector<Sample>& kept() const { return kept_; }

 private:
  size_t capacity_;
  size_t offered_ = 0;
  std::vector<Sample> kept_;
  std::mt19937_64 random_;
};

}  // namespace ferry
