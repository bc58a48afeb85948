// Pictures, as they come out of JPEG and PNG files.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace ferry {

// A file of a few kilobytes can declare any size, and 200 megapixels is the most that phones take.
inline constexpr int64_t kMostPixels = int64_t{1} << 28;

struct Image {
  // Zeroed. Throws Error past kMostPixels.
  Image(int64_t width, int64_t height, int channels, int bits);

  // From 0 to white().
  int Sample(int64_t pixel, int channel) const {
    const int64_t at = pixel * channels + channel;
    return bits == 8 ? bytes[at] : bytes[2 * at] << 8 | bytes[2 * at + 1];
  }
  int white() const { return (1 << bits) - 1; }
  uint8_t* Row(int64_t y) { return bytes.data() + y * width * channels * (bits / 8); }

  int64_t width;
  int64_t height;
  // 1 is grey and 3 is RGB; one more is alpha.
  int channels;
  // 8, or 16 with the high byte first.
  int bits;
  std::vector<uint8_t> bytes;
};

// The picture, upright as its EXIF data says, or nothing if the file is not one. Throws Error if it
// is damaged, or in a format other than these two.
std::optional<Image> DecodeImage(std::string_view contents);

}  // namespace ferry
