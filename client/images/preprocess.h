// From a picture to the tensor that a model's input takes. These throw Error.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/images/image.h"
#include "common/port.h"

namespace ferry {

// As the flags of the same names were typed. Each is empty if it was not given.
struct ImageFlags {
  std::string resize;
  std::string mean;
  std::string std;
  std::string white;
  bool bgr = false;

  bool operator==(const ImageFlags&) const = default;
};

class Preprocessor {
 public:
  explicit Preprocessor(const ImageFlags& flags);

  // A batch of one, with the layout, channels and type of `input`. What the input fixes of its size
  // is cut from the middle of the resized picture.
  Tensor Apply(const Image& image, const Port& input) const;

 private:
  struct Extent {
    int64_t width;
    int64_t height;
  };

  Extent Resized(const Image& image) const;
  void RequireSuits(const Port& input, int channels) const;

  // At most one of these is set.
  std::optional<Extent> extent_;
  std::optional<int64_t> shorter_side_;
  // Each has one value for all channels, or one for each.
  std::vector<double> mean_;
  std::vector<double> std_;
  double white_;
  bool scales_;
  bool bgr_;
};

}  // namespace ferry
