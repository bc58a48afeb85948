#include "common/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace ferry {
namespace {

struct Facts {
  std::string_view name;
  int bytes;
};

// In the order of the enumeration.
constexpr std::array<Facts, 12> kFacts = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
}};

}  // namespace

std::string Name(DType dtype) { return std::string(kFacts[static_cast<int>(dtype)].name); }

std::optional<DType> ParseDType(std::string_view name) {
  const auto* found = std::ranges::find(kFacts, name, &Facts::name);
  if (found == kFacts.end()) return std::nullopt;
  return static_cast<DType>(found - kFacts.begin());
}

int ByteWidth(DType dtype) { return kFacts[static_cast<int>(dtype)].bytes; }

float HalfToFloat(uint16_t bits) {
  const uint32_t exponent = (bits >> 10) & 0x1f;
  const uint32_t fraction = bits & 0x3ff;
  const uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + 127 - 15;
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24F
                              : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint16_t DoubleToHalf(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  // Count units in the last place. A count that rounds up to 2048 carries into the exponent.
  const int exponent = magnitude < 0x1p-14 ? -14 : std::ilogb(magnitude);
  const int units = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + units);
}

}  // namespace ferry
