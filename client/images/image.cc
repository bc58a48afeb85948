#include "client/images/image.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>

#include "client/images/decoders.h"
#include "common/status.h"

namespace ferry {
namespace {

struct OtherFormat {
  size_t offset;
  std::string_view magic;
  std::string_view name;
};

constexpr auto kOtherFormats = std::to_array<OtherFormat>({
    {0, "GIF8", "GIF"},
    {0, "BM", "BMP"},
    {0, {"II*\0", 4}, "TIFF"},
    {0, {"MM\0*", 4}, "TIFF"},
    {8, "WEBPVP8", "WebP"},
    {4, "ftyphei", "HEIC"},
    {4, "ftypavif", "AVIF"},
});

// EXIF's number, from 1 to 8. As in viewers, data that makes no sense leaves the picture as it is.
int OrientationOf(const std::string& exif) {
  const std::string marked = std::string(kExifHeader) + exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(marked.data()), marked.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image Upright(StoredImage stored) {
  const int orientation = OrientationOf(stored.exif);
  if (orientation == 1) return std::move(stored.image);
  Image& from = stored.image;
  // The stored picture is mirrored, and then transposed.
  const bool transposes = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image to(transposes ? from.height : from.width, transposes ? from.width : from.height,
           from.channels, from.bits);
  const int pixel_bytes = from.channels * from.bits / 8;
  for (int64_t y = 0; y < from.height; ++y) {
    for (int64_t x = 0; x < from.width; ++x) {
      int64_t row = mirrors_y ? from.height - 1 - y : y;
      int64_t column = mirrors_x ? from.width - 1 - x : x;
      if (transposes) std::swap(row, column);
      std::copy_n(from.Row(y) + x * pixel_bytes, pixel_bytes, to.Row(row) + column * pixel_bytes);
    }
  }
  return to;
}

}  // namespace

Image::Image(int64_t width, int64_t height, int channels, int bits)
    : width(width), height(height), channels(channels), bits(bits) {
  if (width * height > kMostPixels) {
    Fail("the image is %dx%d, which is more than %d megapixels; shrink it first", width, height,
         kMostPixels / 1'000'000);
  }
  bytes.resize(width * height * channels * (bits / 8));
}

std::optional<Image> DecodeImage(std::string_view contents) {
  if (contents.starts_with("\xff\xd8\xff")) return Upright(DecodeJpeg(contents));
  if (contents.starts_with("\x89PNG")) return Upright(DecodePng(contents));
  for (const auto& [offset, magic, name] : kOtherFormats) {
    if (contents.substr(std::min(offset, contents.size())).starts_with(magic)) {
      Unsupported("the image is in the %s format; convert it to JPEG or PNG", name);
    }
  }
  return std::nullopt;
}

}  // namespace ferry
