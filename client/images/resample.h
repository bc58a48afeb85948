// Resizing and cropping a picture, with the arithmetic of Pillow, which torchvision and Hugging
// Face's processors call.

#pragma once

#include <cstdint>
#include <vector>

#include "client/images/image.h"

namespace ferry {

// One side of a picture is resized to `resized` pixels, of which the middle `kept` stay.
struct Framing {
  int64_t resized;
  int64_t kept;
};

// The kept pixels, row by row, with the picture's channels and its range of values. The filter is
// bilinear, widened where the picture shrinks so that every pixel counts.
std::vector<float> Resample(const Image& image, Framing across, Framing down);

}  // namespace ferry
