// Nothing here depends on whether MulAdd is fused: where a product must be exact, its factors are
// short enough for that.

#include "compiler/loop/math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "common/status.h"
#include "compiler/loop/math_constants.h"
#include "compiler/loop/rewrite.h"

namespace ferry::loop {
namespace {

using Numbers = std::span<const double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// What differs between float32 and float64.
struct Format {
  DType integer;  // Of the same width.
  int fraction_bits;
  int bias;
  // exp is 0 at the one and infinite at the other.
  double exp_low, exp_high;
  Numbers ln2, half_pi, two_thirds, exp, log, sin, cos;
  std::span<const uint64_t> turn;

  int half_bits() const { return (fraction_bits + 1) / 2; }
  // Adding this to a number rounds it to an integer, which the low bits of the sum then hold.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }
};

const Format& FormatOf(const Expr& x) {
  static constexpr Format kFloat32 = [] {
    using namespace float32;  // NOLINT(google-build-using-namespace)
    return Format{DType::kInt32, 23,   127,  -104, 89,   kLn2, kHalfPi,
                  kTwoThirds,    kExp, kLog, kSin, kCos, kTurn};
  }();
  static constexpr Format kFloat64 = [] {
    using namespace float64;  // NOLINT(google-build-using-namespace)
    return Format{DType::kInt64, 52,   1023, -746, 710,  kLn2, kHalfPi,
                  kTwoThirds,    kExp, kLog, kSin, kCos, kTurn};
  }();
  return x.dtype() == DType::kFloat32 ? kFloat32 : kFloat64;
}

// A constant with the type of `x`.
Expr Like(const Expr& x, double value) { return Constant(x.dtype(), value); }

Expr BitsOf(const Expr& x) { return Bitcast(FormatOf(x).integer, x); }
Expr SignBitOf(const Expr& x) { return BitsOf(x) & BitsOf(Like(x, -0.0)); }
Expr FlipBits(const Expr& x, const Expr& bits) { return Bitcast(x.dtype(), BitsOf(x) ^ bits); }

Expr Polynomial(const Expr& x, Numbers coefficients) {
  if (coefficients.size() == 1) return Like(x, coefficients[0]);
  return MulAdd(Polynomial(x, coefficients.subspan(1)), x, Like(x, coefficients[0]));
}

Expr Rational(const Expr& x, Numbers numerator, Numbers denominator) {
  const Expr top = Polynomial(x, numerator);
  return top / Polynomial(x, denominator);
}

// x as n*step*log(2) + rest, with 2^n as `power`.
struct ExpParts {
  Expr power, rest;
};

ExpParts SplitExponent(const Expr& x, int step) {
  const Format& format = FormatOf(x);
  const Expr rounder = Like(x, format.rounder() + format.bias);
  const Expr sum = MulAdd(x, Like(x, std::numbers::log2e / step), rounder);
  const Expr n = sum - rounder;
  Expr rest = x;
  for (const double piece : format.ln2) rest = MulAdd(n, Like(x, -step * piece), rest);
  return {Bitcast(x.dtype(), BitsOf(sum) << format.fraction_bits), rest};
}

Expr ClampExponent(const Expr& x) {
  return Clamp(x, Like(x, FormatOf(x).exp_low), Like(x, FormatOf(x).exp_high));
}

// The power of two is applied in two halves, each a normal number, so the result overflows and
// underflows just where it should.
Expr ExpOf(const Expr& x) {
  const auto [power, rest] = SplitExponent(ClampExponent(x), /*step=*/2);
  return MulAdd(Polynomial(rest, FormatOf(x).exp), rest, 1) * power * power;
}

Expr SigmoidOf(const Expr& x) {
  if (x.dtype() == DType::kFloat64) {
    const Expr small = ExpOf(-Abs(x));
    return Select(x < 0, small, 1) / (small + 1);
  }
  // One power of two is enough: it is infinite only where the result would be a denormal.
  const auto [power, rest] = SplitExponent(Clamp(-x, -80, 89), /*step=*/1);
  return 1 / MulAdd(MulAdd(Polynomial(rest, float32::kShortExp), rest, 1), power, 1);
}

// An odd function that is all but 1 where x*x passes `reach`. From there the product goes on
// rising, so the clamp makes it exactly 1.
Expr Saturating(const Expr& x, double reach, Numbers numerator, Numbers denominator) {
  return Clamp(x * Rational(Min(x * x, Like(x, reach)), numerator, denominator), -1, 1);
}

// An odd function that is 1 - `shortfall` in size where x*x passes `reach`.
Expr InTwoPieces(const Expr& x, double reach, Numbers numerator, Numbers denominator,
                 const Expr& shortfall) {
  const Expr square = x * x;
  return Select(square < Like(x, reach), x * Rational(square, numerator, denominator),
                FlipBits(1 - shortfall, SignBitOf(x)));
}

Expr TanhOf(const Expr& x) {
  if (x.dtype() == DType::kFloat32) {
    return Saturating(x, float32::kTanhReach, float32::kTanhP, float32::kTanhQ);
  }
  return InTwoPieces(x, float64::kTanhReach, float64::kTanhP, float64::kTanhQ,
                     2 / (ExpOf(Abs(x) * 2) + 1));
}

Expr ErfOf(const Expr& x) {
  if (x.dtype() == DType::kFloat32) {
    return Saturating(x, float32::kErfReach, float32::kErfP, float32::kErfQ);
  }
  const Expr a = Min(Abs(x), Like(x, float64::kErfTailReach));
  return InTwoPieces(x, float64::kErfReach, float64::kErfP, float64::kErfQ,
                     ExpOf(-a * a) * Rational(a, float64::kErfTailP, float64::kErfTailQ));
}

// A positive, finite x as 2^exponent * (1 + offset), where 1 + offset is within a factor of sqrt(2)
// of 1.
struct LogParts {
  Expr exponent, offset;
};

LogParts SplitLogarithm(const Expr& x) {
  const Format& format = FormatOf(x);
  const Expr denormal = x < Like(x, std::ldexp(1, 1 - format.bias));
  const Expr bits = BitsOf(Select(denormal, x * (int64_t{1} << format.fraction_bits), x));
  const Expr exponent = (bits - BitsOf(Like(x, std::numbers::sqrt2 / 2))) >> format.fraction_bits;
  return {Cast(x.dtype(), exponent) - Select(denormal, Like(x, format.fraction_bits), 0),
          Bitcast(x.dtype(), bits - (exponent << format.fraction_bits)) - 1};
}

Expr LogOf(const Expr& x) {
  const Format& format = FormatOf(x);
  const auto [exponent, offset] = SplitLogarithm(x);
  const Expr s = offset / (offset + 2);
  const Expr z = s * s;
  const Expr series = MulAdd(Polynomial(z, format.log), z, Like(x, 2.0 / 3));
  // 2s is offset - s*offset, which leaves the largest term exact.
  Expr sum = MulAdd(s, MulAdd(z, series, -offset), offset);
  sum = MulAdd(exponent, Like(x, format.ln2[1]), sum);
  sum = MulAdd(exponent, Like(x, format.ln2[0]), sum);
  const Expr edge = Select(x < 0, Like(x, kNan), Select(Equal(x, 0), Like(x, -kInfinity), x));
  return Select((x > 0) & (x < Like(x, kInfinity)), sum, edge);
}

// A number with half as many digits again as its type: the sum of a large part and a small one.
struct Wide {
  Expr high, low;
};

// The leading half of the digits of x. The product of two such is exact.
Expr UpperHalf(const Expr& x) {
  const Format& format = FormatOf(x);
  const int dropped = format.fraction_bits + 1 - format.half_bits();
  return Bitcast(x.dtype(), BitsOf(x) & -(int64_t{1} << dropped));
}

Wide ExactSum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  const Expr share_of_b = sum - a;
  return {sum, (a - (sum - share_of_b)) + (b - share_of_b)};
}

Wide Add(const Wide& a, const Wide& b) {
  const Wide sum = ExactSum(a.high, b.high);
  return {sum.high, sum.low + a.low + b.low};
}

Wide Multiply(const Wide& a, const Wide& b) {
  const Expr upper_a = UpperHalf(a.high);
  const Expr upper_b = UpperHalf(b.high);
  return {upper_a * upper_b,
          MulAdd(a.high - upper_a + a.low, b.high + b.low, upper_a * (b.high - upper_b + b.low))};
}

// The series of LogOf(), for a positive and finite x.
Wide WideLog(const Expr& x) {
  const Format& format = FormatOf(x);
  const Expr zero = Like(x, 0);
  const auto [exponent, offset] = SplitLogarithm(x);
  const Expr reciprocal = 1 / (offset + 2);
  const Expr estimate = UpperHalf(offset * reciprocal);
  const Wide product = Multiply({estimate, zero}, {offset, zero});
  const Wide s = {estimate, (offset - estimate * 2 - product.high - product.low) * reciprocal};
  const Wide z = Multiply(s, s);
  const Expr rough_z = z.high + z.low;
  const Wide series = Add({Like(x, format.two_thirds[0]), Like(x, format.two_thirds[1])},
                          {Polynomial(rough_z, format.log) * rough_z, zero});
  return Add({exponent * Like(x, format.ln2[0]), exponent * Like(x, format.ln2[1])},
             Multiply(s, Add({Like(x, 2), zero}, Multiply(z, series))));
}

// Slower than ExpOf(), but only its last addition loses much, so 3 to the power 6 is exactly 729.
Expr WideExp(const Wide& x) {
  const auto [high, low] = ExactSum(x.high, x.low);
  const Format& format = FormatOf(high);
  const Expr a = ClampExponent(high);
  const Expr rounder = Like(a, format.rounder());
  const Expr sum = MulAdd(a, Like(a, std::numbers::log2e), rounder);
  const Expr n = sum - rounder;
  const Wide rest = ExactSum(MulAdd(n, Like(a, -format.ln2[0]), a),
                             MulAdd(n, Like(a, -format.ln2[1]), Select(Equal(a, high), low, 0)));
  const Wide head = ExactSum(Like(a, format.exp[0]) * rest.high, Like(a, 1));
  const Expr tail = MulAdd(Polynomial(rest.high, format.exp.subspan(1)), rest.high * rest.high,
                           MulAdd(rest.low, head.high, head.low));
  const auto power = [&](const Expr& k) {
    return Bitcast(a.dtype(), (k + format.bias) << format.fraction_bits);
  };
  const Expr k = BitsOf(sum) - BitsOf(rounder);
  return (head.high + tail) * power(k >> 1) * power(k - (k >> 1));
}

Expr IsWhole(const Expr& x) { return Equal(Apply(Opcode::kFloor, {x}), x); }

// exp multiplies an error in y*log(x) by that product, so the product is kept wide.
Expr PowOf(const Expr& x, const Expr& y) {
  const Expr base = Abs(x);
  const Expr infinity = Like(x, kInfinity);
  // With such an exponent, even the neighbours of 1 overflow or underflow.
  const Expr huge = Like(x, std::ldexp(1, FormatOf(x).fraction_bits + 12));
  const Expr ordinary = WideExp(Multiply(WideLog(base), {Clamp(y, -huge, huge), Like(x, 0)}));
  const Expr extreme = Equal(base, 0) | Equal(base, infinity);
  Expr result = Select(extreme, Select(Equal(base, 0) ^ (y < 0), 0, infinity), ordinary);
  const Expr whole = IsWhole(y);
  result = FlipBits(result, Select(whole & !IsWhole(y * Like(x, 0.5)), SignBitOf(x), 0));
  const Expr undefined = IsNan(x) | IsNan(y) | ((x < 0) & !extreme & !whole);
  return Select(Equal(x, 1) | Equal(y, 0), 1, Select(undefined, Like(x, kNan), result));
}

// What is left of the whole number `a` after whole turns, in units that make a turn overflow its
// integer type. With `a` as m * 2^e, only the bits of 1/(2*pi) from the e-th on matter.
Expr FractionOfTurn(const Expr& a) {
  const Format& format = FormatOf(a);
  const int width = 8 * ByteWidth(a.dtype());
  const DType word = width == 32 ? DType::kUInt32 : DType::kUInt64;
  const Expr bits = Bitcast(word, a);
  const int64_t leading_one = int64_t{1} << format.fraction_bits;
  const Expr m = (bits & (leading_one - 1)) | leading_one;
  const Expr e = (bits >> format.fraction_bits) - (format.bias + format.fraction_bits);
  const auto table = [&](size_t skipped) {
    const auto entry = [&](size_t i) {
      return IntConstant(word, static_cast<int64_t>(format.turn[i + skipped]));
    };
    Expr found = entry(0);
    for (size_t i = 1; i + 2 < format.turn.size(); ++i) {
      found = Select(e < i * width, found, entry(i));
    }
    return found;
  };
  const Expr shift = e & (width - 1);
  const Expr middle = table(1);
  const Expr high = (table(0) << shift) | (middle >> (width - shift));
  const Expr low = (middle << shift) | (table(2) >> (width - shift));
  const auto real = [&](const Expr& x) { return Cast(a.dtype(), Cast(format.integer, x)); };
  const Expr carry = real(m) * real(low >> 1) * Like(a, std::ldexp(1, 1 - width));
  return Cast(format.integer, m * high) + Cast(format.integer, carry);
}

// sin(|x| + quarter_turns * pi/2).
Expr ShiftedSine(const Expr& x, int quarter_turns) {
  const Format& format = FormatOf(x);
  const int width = 8 * ByteWidth(x.dtype());
  // A large angle is first brought within a quarter turn of 0 or of pi. Infinity becomes NaN.
  const Expr small = Abs(x) <= (int64_t{1} << (2 * format.half_bits()));
  const Expr turn = FractionOfTurn(Abs(x));
  const Expr a = Select(
      small, Abs(x),
      MulAdd(Cast(x.dtype(), turn << 1), Like(x, std::ldexp(std::numbers::pi, -width)), x * 0));
  const Expr far_side = Select(small, 0, turn ^ (turn << 1)) & BitsOf(Like(x, -0.0));
  const Expr to_turns = Like(x, 2 / std::numbers::pi);
  const auto piece = [&](size_t i) { return Like(x, -format.half_pi[i]); };

  // The count of quarter turns in `a` is coarse + fine. Each has half the type's digits, like the
  // pieces of pi/2, and `coarse` is a multiple of 4.
  const Expr coarse_rounder = Like(x, std::ldexp(format.rounder(), format.half_bits()));
  const Expr coarse = MulAdd(a, to_turns, coarse_rounder) - coarse_rounder;
  Expr rest = MulAdd(coarse, piece(0), a);
  const Expr rounder = Like(x, format.rounder() + quarter_turns);
  const Expr rough = MulAdd(coarse, Like(x, -format.half_pi[1] - format.half_pi[2]), rest);
  const Expr turns = MulAdd(rough, to_turns, rounder);
  const Expr fine = turns - rounder;
  rest = MulAdd(fine, piece(0), rest);
  for (size_t i = 1; i < format.half_pi.size(); ++i) {
    rest = MulAdd(fine, piece(i), MulAdd(coarse, piece(i), rest));
  }

  const Expr z = rest * rest;
  const Expr sine = MulAdd(Polynomial(z, format.sin), rest * z, rest);
  const Expr cosine = MulAdd(Polynomial(z, format.cos), z, 1);
  const Expr half_turn_as_sign = (BitsOf(turns) & 2) << (width - 2);
  return FlipBits(Select(Equal(BitsOf(turns) & 1, 0), sine, cosine), half_turn_as_sign ^ far_side);
}

Expr Expand(const Expr& part) {
  if (part.opcode() < Opcode::kExp || part.opcode() > Opcode::kPow) return part;
  const Expr& x = part.arg(0);
  if (x.dtype() != DType::kFloat32 && x.dtype() != DType::kFloat64) {
    Bug("opcode %d does not apply to %s", static_cast<int>(part.opcode()), ToString(x.type()));
  }
  switch (part.opcode()) {
    case Opcode::kExp: return ExpOf(x);
    case Opcode::kLog: return LogOf(x);
    case Opcode::kSigmoid: return SigmoidOf(x);
    case Opcode::kTanh: return TanhOf(x);
    case Opcode::kErf: return ErfOf(x);
    case Opcode::kSin: return FlipBits(ShiftedSine(x, 0), SignBitOf(x));
    case Opcode::kCos: return ShiftedSine(x, 1);
    default: return PowOf(x, part.arg(1));
  }
}

}  // namespace

Expr ExpandMath(const Expr& expr) { return Rewrite(expr, Expand); }

Expr ExpandRounding(const Expr& expr) {
  return Rewrite(expr, [](const Expr& part) {
    const Opcode opcode = part.opcode();
    if (opcode != Opcode::kFloor && opcode != Opcode::kCeil && opcode != Opcode::kRound)
      return part;
    const Expr& x = part.arg(0);
    const auto with_sign = [&](const Expr& size) { return FlipBits(size, SignBitOf(x)); };
    // From here up every number is whole, so adding it rounds off any fraction.
    const Expr whole = Like(x, std::ldexp(1, FormatOf(x).fraction_bits));
    Expr nearest = with_sign(Select(Abs(x) < whole, (Abs(x) + whole) - whole, Abs(x)));
    if (opcode == Opcode::kFloor) return Select(nearest > x, nearest - 1, nearest);
    if (opcode == Opcode::kCeil) return Select(nearest < x, with_sign(Abs(nearest + 1)), nearest);
    return nearest;
  });
}

}  // namespace ferry::loop
