// The decoder of each image format. They throw Error.

#pragma once

#include <csetjmp>
#include <string>
#include <string_view>

#include "client/images/image.h"
#include "common/status.h"

namespace ferry {

struct StoredImage {
  Image image;
  // From the TIFF header on. Empty if there is none.
  std::string exif;
};

inline constexpr std::string_view kExifHeader("Exif\0\0", 6);

StoredImage DecodeJpeg(std::string_view contents);
StoredImage DecodePng(std::string_view contents);

// libjpeg and libpng report an error to a callback that must not return, and an exception cannot
// cross their frames on every platform.
class Escape {
 public:
  // Nothing that `calls` makes may need a destructor.
  template <typename Calls>
  void Around(const Calls& calls) {
    if (setjmp(place_) != 0) Fail("the image cannot be decoded: %s", message_);
    calls();
  }

  [[noreturn]] void With(const char* message) {
    message_ = message;
    std::longjmp(place_, 1);
  }

 private:
  std::jmp_buf place_;
  std::string message_;
};

}  // namespace ferry
