#include "compiler/loop/formulas.h"

#include <cmath>

namespace ferry::loop {
namespace {

// The fields of a float32 or float64.
struct Format {
  DType real, bits;
  int fraction_bits, exponent_bits;
};

// The magnitude of a float is mantissa * 2^exponent, times a constant.
struct Parts {
  Expr mantissa, exponent;
};

Parts PartsOf(const Expr& x, const Format& format) {
  const Expr bits = Bitcast(format.bits, Abs(x));
  const Expr exponent = Max(bits >> format.fraction_bits, 1);
  return {bits - ((exponent - 1) << format.fraction_bits), exponent};
}

// |a| mod |b|, for finite |a| >= |b| > 0. With a = m * 2^(e + d) and b = n * 2^e, that is
// (m * 2^d mod n) * 2^e, and the power comes by squaring.
Expr ExactRemainder(const Expr& a, const Expr& b, const Format& format) {
  const Parts dividend = PartsOf(a, format);
  const Parts divisor = PartsOf(b, format);
  const Expr n = Max(divisor.mantissa, 1);
  const auto real = [&](const Expr& x) { return Cast(format.real, x); };
  const auto quotient = [&](const Expr& x) {
    return Cast(format.bits, Apply(Opcode::kFloor, {x / real(n)}));
  };
  // The product wraps, but the first quotient is within a few units, so the difference is right.
  const auto times = [&](const Expr& x, const Expr& y) {
    Expr rest = x * y - quotient(real(x) * real(y)) * n;
    rest = rest - quotient(real(rest)) * n;
    return Select(rest < 0, rest + n, Select(rest < n, rest, rest - n));
  };
  const Expr distance = dividend.exponent - divisor.exponent;
  const Expr one = IntConstant(format.bits, 1);
  Expr power = times(one, one);
  for (int bit = format.exponent_bits - 1; bit >= 0; --bit) {
    power = times(power, power << ((distance >> bit) & 1));
  }
  return real(times(dividend.mantissa, power)) *
         Constant(format.real, std::ldexp(1, -format.fraction_bits)) *
         Bitcast(format.real, divisor.exponent << format.fraction_bits);
}

}  // namespace

Expr Trunc(const Expr& x) {
  return Select(x < 0, Apply(Opcode::kCeil, {x}), Apply(Opcode::kFloor, {x}));
}

Expr Power(const Expr& base, const Expr& exponent) {
  if (IsFloat(base.dtype())) return Apply(Opcode::kPow, {base, exponent});
  Expr result = IntConstant(base.dtype(), 1);
  Expr square = base;
  for (int bit = 0; bit < 8 * ByteWidth(base.dtype()); ++bit) {
    result = Select(Equal((exponent >> bit) & 1, 0), result, result * square);
    square = square * square;
  }
  return IsSigned(base.dtype()) ? Select((exponent < 0) & !Equal(Abs(base), 1), 0, result) : result;
}

Expr Remainder(const Expr& a, const Expr& b) {
  const DType dtype = a.dtype();
  if (!IsFloat(dtype)) return Select(Equal(b, 0), 0, a % b);
  const Format format = dtype == DType::kFloat32 ? Format{dtype, DType::kInt32, 23, 8}
                                                 : Format{dtype, DType::kInt64, 52, 11};
  const Expr magnitude = ExactRemainder(a, b, format);
  const Expr defined = (Abs(a) < Constant(dtype, INFINITY)) & (Abs(b) > 0);
  return Select(Abs(a) < Abs(b), a,
                Select(defined, Select(a < 0, -magnitude, magnitude), Constant(dtype, NAN)));
}

Expr Popcount(const Expr& word) {
  const Expr pairs = word - ((word >> 1) & 0x55555555);
  const Expr nibbles = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333);
  return (((nibbles + (nibbles >> 4)) & 0x0f0f0f0f) * 0x01010101) >> 24;
}

}  // namespace ferry::loop
