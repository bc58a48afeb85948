#include <png.h>

#include <cstring>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "client/images/decoders.h"

namespace ferry {
namespace {

void OnError(png_structp png, png_const_charp message) {
  static_cast<Escape*>(png_get_error_ptr(png))->With(message);
}

// Warnings are of colour profiles and other chunks that are not used.
void OnWarning(png_structp /*png*/, png_const_charp /*message*/) {}

void OnRead(png_structp png, png_bytep data, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < size) png_error(png, "the file is cut short");
  std::memcpy(data, rest.data(), size);
  rest.remove_prefix(size);
}

}  // namespace

// libpng's simplified API would apply gamma, which the libraries that models are trained with do
// not.
StoredImage DecodePng(std::string_view contents) {
  Escape escape;
  png_structp png = nullptr;
  png_infop info = nullptr;
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  escape.Around([&] {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &escape, OnError, OnWarning);
    info = png_create_info_struct(png);
  });
  if (info == nullptr) throw std::bad_alloc();

  int passes = 0;
  escape.Around([&] {
    png_set_read_fn(png, &contents, OnRead);
    png_read_info(png, info);
    // Palettes become RGB, a transparent colour alpha, and few bits eight.
    png_set_expand(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  Image image(png_get_image_width(png, info), png_get_image_height(png, info),
              png_get_channels(png, info), png_get_bit_depth(png, info));
  escape.Around([&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height; ++y) png_read_row(png, image.Row(y), nullptr);
    }
    png_read_end(png, info);
  });

  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &size, &exif);
  return {std::move(image), std::string(exif, exif + size)};
}

}  // namespace ferry
