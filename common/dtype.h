// The types of tensor elements.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ferry {

// A bool takes one byte, and any byte but 0 reads as true.
enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kFloat32,
  kFloat64,
};

inline constexpr std::array kAllDTypes = {DType::kBool,    DType::kInt8,    DType::kInt16,
                                          DType::kInt32,   DType::kInt64,   DType::kUInt8,
                                          DType::kUInt16,  DType::kUInt32,  DType::kUInt64,
                                          DType::kFloat16, DType::kFloat32, DType::kFloat64};

// NumPy's name for the type: "float32".
std::string Name(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

int ByteWidth(DType dtype);

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kFloat16; }
constexpr bool IsSigned(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kInt64; }
constexpr bool IsUnsigned(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kUInt64; }
constexpr bool IsInteger(DType dtype) { return IsSigned(dtype) || IsUnsigned(dtype); }

// Conversions for the bits of an IEEE float16. Narrowing rounds to nearest, ties to even.
float HalfToFloat(uint16_t bits);
uint16_t DoubleToHalf(double value);

}  // namespace ferry
