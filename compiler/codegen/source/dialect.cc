#include "compiler/codegen/source/dialect.h"

#include <bit>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"

namespace ferry::source {

std::optional<std::string> FloatDigits(DType dtype, double value) {
  const bool single = dtype == DType::kFloat32;
  const bool normal = single ? std::isnormal(static_cast<float>(value)) : std::isnormal(value);
  if (!normal && std::bit_cast<uint64_t>(value) != 0) return std::nullopt;
  const std::string digits = absl::StrFormat("%.*g", single ? 9 : 17, value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string Arithmetic::DivideIndex(const std::string& index, const std::string& divisor,
                                    bool may_be_negative) {
  constexpr loop::Type kUnsigned{DType::kUInt32};
  const std::optional<int64_t> number = IntegerLiteral(divisor);
  if (number && std::has_single_bit<uint64_t>(*number)) {
    return Infix(index, ">>", std::to_string(std::countr_zero<uint64_t>(*number)));
  }
  const auto divide = [&](const std::string& natural) {
    const std::string a = Cast(natural, loop::kIndexType, kUnsigned);
    const std::string b =
        Cast(number ? divisor : Call("max", {divisor, "1"}), loop::kIndexType, kUnsigned);
    return Cast(Infix(a, "/", b), kUnsigned, loop::kIndexType);
  };
  if (!may_be_negative) return divide(index);
  // Below 0, the quotient is ~(~index / divisor).
  const std::string value = out_.Let("int", index);
  const std::string sign = out_.Let("int", Infix(value, ">>", "31"));
  return Infix(divide(Infix(value, "^", sign)), "^", sign);
}

// One comparison passes on a NaN in `a`, which is all that is needed when `b` is a number.
std::string Arithmetic::FloatExtreme(bool minimum, DType dtype, std::string a, std::string b) {
  if (IsLiteral(a)) std::swap(a, b);
  a = out_.Let(TypeName({dtype}), a);
  b = out_.Let(TypeName({dtype}), b);
  const std::string extreme = Select({dtype}, Infix(a, minimum ? ">" : "<", b), b, a);
  return IsLiteral(b) ? extreme : Select({dtype}, Call("isnan", {b}), b, extreme);
}

}  // namespace ferry::source
