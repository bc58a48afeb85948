#include <array>
#include <cstdio>

// These need <cstdio> first, and then this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "absl/cleanup/cleanup.h"
#include "client/images/decoders.h"

namespace ferry {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
// Encoders write about ten, and each costs a pass over the whole picture.
constexpr int kMostScans = 500;

Escape& EscapeOf(j_common_ptr jpeg) { return *static_cast<Escape*>(jpeg->client_data); }

void OnError(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  EscapeOf(jpeg).With(message.data());
}

// After most warnings libjpeg goes on with pixels of its own making. These leave them all intact.
void OnMessage(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  const bool harmless =
      code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !harmless) OnError(jpeg);
}

void OnProgress(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMostScans) {
    EscapeOf(jpeg).With("it has far too many progressive scans");
  }
}

std::string ExifOf(const jpeg_decompress_struct& jpeg) {
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifHeader)) return std::string(data.substr(kExifHeader.size()));
  }
  return "";
}

// Files hold inks inverted, as Photoshop writes them: 255 is bare paper.
Image InksToRgb(const Image& inks) {
  Image rgb(inks.width, inks.height, 3, 8);
  for (int64_t pixel = 0; pixel < inks.width * inks.height; ++pixel) {
    for (int channel = 0; channel < 3; ++channel) {
      rgb.bytes[3 * pixel + channel] =
          (inks.Sample(pixel, channel) * inks.Sample(pixel, 3) + 127) / 255;
    }
  }
  return rgb;
}

}  // namespace

StoredImage DecodeJpeg(std::string_view contents) {
  Escape escape;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = OnProgress};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors), .client_data = &escape};
  errors.error_exit = OnError;
  errors.emit_message = OnMessage;
  const absl::Cleanup destroy = [&] { jpeg_destroy_decompress(&jpeg); };
  escape.Around([&] {
    jpeg_create_decompress(&jpeg);
    jpeg.progress = &progress;
    jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(contents.data()), contents.size());
    jpeg_save_markers(&jpeg, kExifMarker, 0xffff);
    jpeg_read_header(&jpeg, TRUE);
    jpeg_calc_output_dimensions(&jpeg);
  });
  if (jpeg.out_color_space == JCS_UNKNOWN) Fail("the image is neither grey, RGB nor CMYK");

  StoredImage stored = {Image(jpeg.output_width, jpeg.output_height, jpeg.output_components, 8),
                        ExifOf(jpeg)};
  escape.Around([&] {
    jpeg_start_decompress(&jpeg);
    while (jpeg.output_scanline < jpeg.output_height) {
      JSAMPROW row = stored.image.Row(jpeg.output_scanline);
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
  });
  if (jpeg.out_color_space == JCS_CMYK) stored.image = InksToRgb(stored.image);
  return stored;
}

}  // namespace ferry
