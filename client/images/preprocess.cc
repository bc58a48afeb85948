#include "client/images/preprocess.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/images/resample.h"
#include "common/arrays/feeds.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry {
namespace {

constexpr int64_t kLongestSide = 16384;

// The axes of an input. All the others are batches.
struct Layout {
  int height;
  int width;
  // Absent from an input that takes grey.
  std::optional<int> channel;
  int channels;
};

Layout LayoutOf(const Port& input) {
  const int rank = static_cast<int>(input.shape.size());
  const auto size = [&](int axis) { return input.shape[axis].constant(); };
  if (rank == 3 || rank == 4) {
    const int first = rank - 3;
    const auto holds_channels = [&](int axis) {
      return size(axis) == 1 || size(axis) == 3 || size(axis) == 4;
    };
    // In [1,H,W] the two readings agree, and in [1,W,3] the first is the likelier.
    if (holds_channels(first)) return {first + 1, first + 2, first, static_cast<int>(*size(first))};
    if (holds_channels(rank - 1)) {
      return {first, first + 1, rank - 1, static_cast<int>(*size(rank - 1))};
    }
    // Hugging Face's exporter leaves the count of channels open.
    if (rank == 4 && !size(1)) return {2, 3, 1, 3};
  }
  if (rank == 2 || (rank == 3 && !size(0))) return {rank - 2, rank - 1, std::nullopt, 1};
  Fail(
      "the input %s does not take an image, which needs a height, a width, and 1, 3 or 4 channels "
      "before or after them; pass an array",
      Describe({input}));
}

std::vector<double> ParseNumbers(const char* flag, const std::string& text, double absent) {
  if (text.empty()) return {absent};
  std::vector<double> numbers;
  for (const auto piece : absl::StrSplit(text, ',')) {
    if (!absl::SimpleAtod(piece, &numbers.emplace_back()) || !std::isfinite(numbers.back())) {
      Fail("%s takes numbers between commas, as in 0.485,0.456,0.406; \"%s\" is not that", flag,
           text);
    }
  }
  return numbers;
}

std::vector<int64_t> ParseSides(const std::string& text) {
  std::vector<int64_t> sides;
  for (const auto piece : absl::StrSplit(text, absl::ByAnyChar("xX"))) {
    int64_t& side = sides.emplace_back();
    if (!absl::SimpleAtoi(piece, &side) || side < 1 || side > kLongestSide || sides.size() > 2) {
      Fail(
          "--resize takes WIDTHxHEIGHT, or the shorter side alone, each from 1 to %d; \"%s\" is "
          "not that",
          kLongestSide, text);
    }
  }
  return sides;
}

// The first `wanted` of grey, or of red, green, blue and alpha, from a pixel of an Image.
std::array<double, 4> ChannelsOf(const float* pixel, const Image& image, int wanted, bool bgr) {
  const double alpha = image.channels % 2 == 0 ? pixel[image.channels - 1] : image.white();
  if (image.channels < 3) return {pixel[0], pixel[0], pixel[0], alpha};
  // The luma of ITU-R BT.601, as Pillow and OpenCV compute it.
  if (wanted == 1) return {0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]};
  return {pixel[bgr ? 2 : 0], pixel[1], pixel[bgr ? 0 : 2], alpha};
}

}  // namespace

Preprocessor::Preprocessor(const ImageFlags& flags)
    : mean_(ParseNumbers("--mean", flags.mean, 0)),
      std_(ParseNumbers("--std", flags.std, 1)),
      white_(1),
      scales_(!flags.mean.empty() || !flags.std.empty() || !flags.white.empty()),
      bgr_(flags.bgr) {
  if (!flags.resize.empty()) {
    const std::vector<int64_t> sides = ParseSides(flags.resize);
    if (sides.size() == 1) shorter_side_ = sides[0];
    if (sides.size() == 2) extent_ = {sides[0], sides[1]};
  }
  if (!flags.white.empty() &&
      !(absl::SimpleAtod(flags.white, &white_) && white_ > 0 && std::isfinite(white_))) {
    Fail("--white takes a number above 0, such as 255; \"%s\" is not that", flags.white);
  }
  if (std::ranges::min(std_) <= 0) Fail("--std takes numbers above 0, not %s", flags.std);
  if (flags.white.empty() && std::max(std::ranges::max(mean_), std::ranges::max(std_)) > 1) {
    Fail(
        "--mean and --std are for pixels from 0 to 1, and these look like those for 0 to 255; add "
        "--white 255, or --white 1 if they are meant");
  }
}

Preprocessor::Extent Preprocessor::Resized(const Image& image) const {
  if (!shorter_side_) return extent_.value_or(Extent{image.width, image.height});
  const int64_t shorter = std::min(image.width, image.height);
  return {image.width * *shorter_side_ / shorter, image.height * *shorter_side_ / shorter};
}

void Preprocessor::RequireSuits(const Port& input, int channels) const {
  if (input.dtype == DType::kBool || input.dtype == DType::kInt8) {
    Fail("the input %s cannot hold pixels from 0 to 255; pass an array", Describe({input}));
  }
  if (scales_ && !IsFloat(input.dtype)) {
    Fail(
        "the input %s takes pixels as they are, from 0 to 255; leave out --mean, --std and --white",
        Describe({input}));
  }
  for (const auto& [flag, count] : {std::pair("--mean", mean_.size()), {"--std", std_.size()}}) {
    if (count == 1 || count == channels) continue;
    Fail("%s has %d values, but the input %s has %s", flag, count, Describe({input}),
         Count(channels, "channel"));
  }
}

Tensor Preprocessor::Apply(const Image& image, const Port& input) const {
  const Layout layout = LayoutOf(input);
  RequireSuits(input, layout.channels);
  const Extent resized = Resized(image);
  const int64_t width = input.shape[layout.width].constant().value_or(resized.width);
  const int64_t height = input.shape[layout.height].constant().value_or(resized.height);
  const bool resizes = extent_ || shorter_side_;
  if (!resizes && (width != image.width || height != image.height)) {
    Fail(
        "the image is %dx%d, but the input %s takes %dx%d; add --resize %dx%d to stretch it, or "
        "--resize N to make its shorter side N and take the middle",
        image.width, image.height, Describe({input}), width, height, width, height);
  }
  if (width > resized.width || height > resized.height) {
    Fail("--resize makes the image %dx%d, which does not cover the %dx%d of the input %s",
         resized.width, resized.height, width, height, Describe({input}));
  }
  if (width == 0 || height == 0 || width * height > kMostPixels) {
    Fail("an image cannot be made %dx%d for the input %s; choose another --resize", width, height,
         Describe({input}));
  }
  const std::vector<float> pixels =
      Resample(image, {resized.width, width}, {resized.height, height});

  Dims dims(input.shape.size(), 1);
  dims[layout.height] = height;
  dims[layout.width] = width;
  if (layout.channel) dims[*layout.channel] = layout.channels;
  Tensor tensor(input.dtype, dims);
  const bool planar = layout.channel < layout.height;
  const int64_t count = width * height;
  for (int64_t i = 0; i < count; ++i) {
    const auto values = ChannelsOf(&pixels[i * image.channels], image, layout.channels, bgr_);
    for (int c = 0; c < layout.channels; ++c) {
      const double level = values[c] / image.white();
      tensor.SetDouble(planar ? c * count + i : i * layout.channels + c,
                       IsFloat(input.dtype)
                           ? (level * white_ - mean_[c % mean_.size()]) / std_[c % std_.size()]
                           : std::round(level * 255));
    }
  }
  return tensor;
}

}  // namespace ferry
