// The attributes of a node: its arguments that are known when compiling.

#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "common/size.h"
#include "common/tensor.h"

namespace ferry {

// In the order of Attr's alternatives.
enum class AttrKind : uint8_t { kSize, kFloat, kString, kSizes, kTensor };

// Integers and booleans are sizes, and a type is its name.
// NOLINTBEGIN(google-explicit-constructor)
struct Attr : std::variant<Size, double, std::string, std::vector<Size>, Tensor> {
  Attr() = default;
  Attr(Size value) : variant(std::move(value)) {}
  template <std::integral Int>
  Attr(Int value) : variant(Size(static_cast<int64_t>(value))) {}
  Attr(double value) : variant(std::in_place_type<double>, value) {}
  Attr(std::string value) : variant(std::move(value)) {}
  Attr(const char* value) : variant(std::string(value)) {}
  Attr(DType value) : variant(Name(value)) {}
  Attr(std::vector<Size> values) : variant(std::move(values)) {}
  template <std::integral Int>
  Attr(const std::vector<Int>& values) : variant(Shape(values.begin(), values.end())) {}
  Attr(Tensor value) : variant(std::move(value)) {}

  AttrKind kind() const { return static_cast<AttrKind>(index()); }
};
// NOLINTEND(google-explicit-constructor)

using Attrs = std::map<std::string, Attr, std::less<>>;

}  // namespace ferry
