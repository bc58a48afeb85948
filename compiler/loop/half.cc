#include "compiler/loop/half.h"

#include "compiler/loop/rewrite.h"

namespace ferry::loop {
namespace {

using enum DType;

// The difference between the exponent biases of float32 and float16, in float32's exponent field.
constexpr int64_t kRebias = int64_t{127 - 15} << 23;

Expr Widen(const Expr& half) {
  const Expr bits = Cast(kUInt32, Bitcast(kUInt16, half));
  const Expr magnitude = bits & 0x7fff;
  const Expr normal =
      (magnitude << 13) + Select(magnitude >= 0x7c00, IntConstant(kUInt32, 2 * kRebias), kRebias);
  const Expr small = Cast(kFloat32, Bitcast(kInt32, magnitude)) * Constant(kFloat32, 0x1p-24);
  return Bitcast(kFloat32, Select(magnitude < 0x400, Bitcast(kUInt32, small), normal) |
                               ((bits & 0x8000) << 16));
}

Expr Narrow(const Expr& value) {
  const Expr size = Abs(value);
  const Expr bits = Bitcast(kUInt32, size);
  // Adding just under half a unit, and the unit's own last bit, rounds ties to even.
  const Expr normal = (bits - kRebias + 0xfff + ((bits >> 13) & 1)) >> 13;
  // A unit in the last place of 0.5 is the smallest float16, so the addition does the rounding.
  const Expr half = Constant(kFloat32, 0.5);
  const Expr small = Bitcast(kUInt32, size + half) - Bitcast(kUInt32, half);
  const Expr finite = Select(size < Constant(kFloat32, 0x1p-14), small, Min(normal, 0x7c00));
  const Expr sign = (Bitcast(kUInt32, value) >> 16) & 0x8000;
  return Bitcast(kFloat16, Cast(kUInt16, Select(IsNan(value), 0x7e00, finite) | sign));
}

// To float32, rounding to odd: the next rounding then gives what a single one would have.
Expr NarrowToOdd(const Expr& value) {
  constexpr int64_t kDropped = (int64_t{1} << 29) - 1;
  const Expr bits = Bitcast(kUInt64, value);
  const Expr odd = (bits | ((bits & kDropped) + kDropped)) & IntConstant(kUInt64, ~kDropped);
  return Cast(kFloat32, Bitcast(kFloat64, odd));
}

}  // namespace

Expr ExpandHalfCasts(const Expr& expr, bool has_instructions) {
  return Rewrite(expr, [&](const Expr& part) {
    if (part.opcode() != Opcode::kCast) return part;
    const Expr& from = part.arg(0);
    if (from.dtype() == kFloat16) {
      return Cast(part.dtype(), has_instructions ? Cast(kFloat32, from) : Widen(from));
    }
    if (part.dtype() != kFloat16) return part;
    const Expr single = from.dtype() == kFloat64 ? NarrowToOdd(from) : Cast(kFloat32, from);
    return has_instructions ? Cast(kFloat16, single) : Narrow(single);
  });
}

}  // namespace ferry::loop
