#include "compiler/codegen/source/glsl_arithmetic.h"

#include <bit>
#include <cmath>

#include "common/status.h"

namespace ferry::source {
namespace {

using enum DType;
using loop::Opcode;
using loop::Type;
using Operands = std::vector<std::string>;

bool IsPair(DType dtype) { return IsInteger(dtype) && BitWidth(dtype) == 64; }

std::string PairConstant(uint64_t bits) {
  return absl::StrFormat("uvec2(%#xu, %#xu)", bits & 0xffffffff, bits >> 32);
}

std::string FloatConstant(DType dtype, double value) {
  const bool single = dtype == kFloat32;
  if (const auto digits = FloatDigits(dtype, value)) return single ? *digits : *digits + "lf";
  if (!single) return Call("packDouble2x32", {PairConstant(std::bit_cast<uint64_t>(value))});
  return absl::StrFormat("uintBitsToFloat(%#xu)",
                         std::bit_cast<uint32_t>(static_cast<float>(value)));
}

// Brings the result of a 32-bit operation back into the range of `dtype`.
std::string Wrap(DType dtype, const std::string& value) {
  const int bits = BitWidth(dtype);
  if (bits == 32) return value;
  if (IsSigned(dtype)) return absl::StrFormat("bitfieldExtract(%s, 0, %d)", value, bits);
  return Infix(value, "&", absl::StrFormat("%#xu", (1 << bits) - 1));
}

std::string Shift(Opcode opcode, DType dtype, const Operands& x) {
  const bool left = opcode == Opcode::kShiftLeft;
  if (const auto count = IntegerLiteral(x[1]); count && *count >= 0 && *count < 32) {
    return Infix(x[0], left ? "<<" : ">>", x[1]);
  }
  if (!IsSigned(dtype)) return Call(left ? "ShiftLeft" : "ShiftRight", x);
  return Call(left ? "SignedShiftLeft" : "SignedShiftRight", x);
}

// The operations that are the same for integers of any width, or nothing.
std::optional<std::string> ApplyBitwise(Opcode opcode, const Operands& x) {
  switch (opcode) {
    case Opcode::kAnd: return Infix(x[0], "&", x[1]);
    case Opcode::kOr: return Infix(x[0], "|", x[1]);
    case Opcode::kXor: return Infix(x[0], "^", x[1]);
    case Opcode::kEqual: return Infix(x[0], "==", x[1]);
    default: return std::nullopt;
  }
}

std::string ApplyWord(Opcode opcode, DType dtype, const Operands& x) {
  if (const auto result = ApplyBitwise(opcode, x)) return *result;
  switch (opcode) {
    case Opcode::kAdd: return Wrap(dtype, Infix(x[0], "+", x[1]));
    case Opcode::kSub: return Wrap(dtype, Infix(x[0], "-", x[1]));
    case Opcode::kMul: return Wrap(dtype, Infix(x[0], "*", x[1]));
    case Opcode::kDiv: return Wrap(dtype, Call(IsSigned(dtype) ? "SignedDivide" : "Divide", x));
    case Opcode::kMin: return Call("min", x);
    case Opcode::kMax: return Call("max", x);
    case Opcode::kShiftLeft: return Wrap(dtype, Shift(opcode, dtype, x));
    case Opcode::kShiftRight: return Shift(opcode, dtype, x);
    case Opcode::kMulAdd: return Wrap(dtype, Infix(x[0], "*", x[1]) + " + " + Operand(x[2]));
    case Opcode::kDotSigned: return Infix(Call("DotBytes", {x[0], x[1], "0"}), "+", x[2]);
    case Opcode::kPopcount: return Call("uint", {Call("bitCount", x)});
    case Opcode::kNot: return Wrap(dtype, "~" + Operand(x[0]));
    case Opcode::kNegate: return Wrap(dtype, "-" + Operand(x[0]));
    case Opcode::kAbs: return IsSigned(dtype) ? Wrap(dtype, Call("abs", x)) : x[0];
    case Opcode::kLess: return Infix(x[0], "<", x[1]);
    case Opcode::kLessEqual: return Infix(x[0], "<=", x[1]);
    default: Bug("opcode %d does not apply to integers", static_cast<int>(opcode));
  }
}

std::string ApplyPair(Opcode opcode, DType dtype, const Operands& x) {
  if (const auto result = ApplyBitwise(opcode, x)) return *result;
  const std::string sign = IsSigned(dtype) ? "Signed" : "";
  switch (opcode) {
    case Opcode::kAdd: return Call("Add64", x);
    case Opcode::kSub: return Call("Subtract64", x);
    case Opcode::kMul: return Call("Multiply64", x);
    case Opcode::kDiv: return Call(sign + "Divide64", x);
    case Opcode::kMin: return Call(sign + "Min64", x);
    case Opcode::kMax: return Call(sign + "Max64", x);
    case Opcode::kShiftLeft: return Call("ShiftLeft64", x);
    case Opcode::kShiftRight: return Call(sign + "ShiftRight64", x);
    case Opcode::kMulAdd: return Call("Add64", {Call("Multiply64", {x[0], x[1]}), x[2]});
    case Opcode::kNot: return "~" + Operand(x[0]);
    case Opcode::kNegate: return Call("Negate64", x);
    case Opcode::kAbs: return IsSigned(dtype) ? Call("Abs64", x) : x[0];
    case Opcode::kLess: return Call(sign + "Less64", x);
    case Opcode::kLessEqual: return "!" + Call(sign + "Less64", {x[1], x[0]});
    default: Bug("opcode %d does not apply to integers", static_cast<int>(opcode));
  }
}

std::string Convert(const std::string& value, DType from, DType to) {
  return GlslType(from) == GlslType(to) ? value : Call(GlslType(to), {value});
}

// `from` may also be bool.
std::string IntegerToInteger(const std::string& value, DType from, DType to) {
  if (IsPair(to)) {
    if (IsPair(from)) return value;
    if (IsSigned(from)) return Call("SignExtend64", {value});
    return Call("uvec2", {Convert(value, from, kUInt32), "0u"});
  }
  if (IsPair(from)) return IntegerToInteger(Operand(value) + ".x", kUInt32, to);
  const bool fits =
      from == kBool || (BitWidth(from) < BitWidth(to) && IsSigned(from) <= IsSigned(to));
  return fits ? Convert(value, from, to) : Wrap(to, Convert(value, from, to));
}

}  // namespace

std::string GlslType(DType dtype) {
  if (dtype == kBool) return "bool";
  if (dtype == kFloat32) return "float";
  if (dtype == kFloat64) return "double";
  if (IsPair(dtype)) return "uvec2";
  return IsSigned(dtype) ? "int" : "uint";
}

std::string GlslArithmetic::TypeName(Type type) const { return GlslType(HeldAs(type)); }

std::string GlslArithmetic::Constant(const loop::Expr& constant) const {
  if (const std::optional<Size> size = constant.size()) return std::to_string(size->offset());
  const DType dtype = constant.dtype();
  if (dtype == kBool) return constant.Is(true) ? "true" : "false";
  if (dtype == kFloat16) return absl::StrFormat("%#xu", DoubleToHalf(constant->real));
  if (IsFloat(dtype)) return FloatConstant(dtype, constant->real);
  if (IsPair(dtype)) return PairConstant(constant->integer);
  return std::to_string(constant->integer) + (IsSigned(dtype) ? "" : "u");
}

std::string GlslArithmetic::Apply(Opcode opcode, Type type, const Operands& x) {
  const DType dtype = HeldAs(type);
  if (dtype == kFloat16) Bug("arithmetic on float16");
  if (dtype == kBool) return ApplyBool(opcode, x);
  if (IsFloat(dtype)) return ApplyFloat(opcode, dtype, x);
  return IsPair(dtype) ? ApplyPair(opcode, dtype, x) : ApplyWord(opcode, dtype, x);
}

// glslang makes a branch of && and || unless a name follows.
std::string GlslArithmetic::ApplyBool(Opcode opcode, const Operands& x) {
  switch (opcode) {
    case Opcode::kMul:
    case Opcode::kMin:
    case Opcode::kAnd: return Infix(x[0], "&&", out_.Let("bool", x[1]));
    case Opcode::kMax:
    case Opcode::kOr: return Infix(x[0], "||", out_.Let("bool", x[1]));
    case Opcode::kXor: return Infix(x[0], "!=", x[1]);
    case Opcode::kNot: return "!" + Operand(x[0]);
    case Opcode::kEqual: return Infix(x[0], "==", x[1]);
    case Opcode::kLess: return ApplyBool(Opcode::kAnd, {"!" + Operand(x[0]), x[1]});
    case Opcode::kLessEqual: return ApplyBool(Opcode::kOr, {"!" + Operand(x[0]), x[1]});
    default: Bug("opcode %d does not apply to bools", static_cast<int>(opcode));
  }
}

// `precise` keeps drivers from regrouping. It spreads back to every + and * that feeds it, but not
// to fma(), which stays free to round once or twice.
std::string GlslArithmetic::ApplyFloat(Opcode opcode, DType dtype, const Operands& x) {
  const auto precisely = [&](const std::string& op) {
    return out_.Let("precise " + GlslType(dtype), Infix(x[0], op, x[1]));
  };
  switch (opcode) {
    case Opcode::kAdd: return precisely("+");
    case Opcode::kSub: return precisely("-");
    case Opcode::kMul: return precisely("*");
    case Opcode::kDiv: return precisely("/");
    case Opcode::kMin: return FloatExtreme(/*minimum=*/true, dtype, x[0], x[1]);
    case Opcode::kMax: return FloatExtreme(/*minimum=*/false, dtype, x[0], x[1]);
    case Opcode::kMulAdd: return Call("fma", x);
    case Opcode::kNegate: return "-" + Operand(x[0]);
    case Opcode::kAbs: return Call("abs", x);
    case Opcode::kFloor: return Call("floor", x);
    case Opcode::kCeil: return Call("ceil", x);
    case Opcode::kRound: return dtype == kFloat64 ? RoundDouble(x[0]) : Call("roundEven", x);
    case Opcode::kSqrt: return Call("sqrt", x);
    // A driver may take x == x to be true.
    case Opcode::kEqual:
      return x[0] == x[1] ? "!" + Call("isnan", {x[0]}) : Infix(x[0], "==", x[1]);
    case Opcode::kLess: return Infix(x[0], "<", x[1]);
    case Opcode::kLessEqual: return Infix(x[0], "<=", x[1]);
    default: Bug("opcode %d does not apply to floats", static_cast<int>(opcode));
  }
}

// On a CPU with AVX2, lavapipe's own roundEven() takes 1.5 as a double to 1.
std::string GlslArithmetic::RoundDouble(const std::string& value) {
  const std::string x = out_.Let("double", value);
  const std::string below = out_.Let("double", Call("floor", {x}));
  const std::string rest = out_.Let("precise double", Infix(x, "-", below));
  const std::string half = out_.Let("precise double", Infix(below, "*", "0.5lf"));
  const std::string odd = out_.Let("bool", Infix(Call("floor", {half}), "!=", half));
  const std::string up = absl::StrFormat("%s > 0.5lf || (%s == 0.5lf && %s)", rest, rest, odd);
  return Select({kFloat64}, out_.Let("bool", up), Call("ceil", {x}), below);
}

// Unlike ?:, mix() never becomes a branch.
std::string GlslArithmetic::Select(Type type, const std::string& condition,
                                   const std::string& if_true, const std::string& if_false) {
  return Call("mix",
              {if_false, if_true, IsPair(HeldAs(type)) ? Call("bvec2", {condition}) : condition});
}

std::string GlslArithmetic::Cast(const std::string& value, Type from_type, Type to_type) {
  const DType from = HeldAs(from_type);
  const DType to = HeldAs(to_type);
  if (from == to) return value;
  if (from == kFloat16 || to == kFloat16) Bug("a cast of float16 was not lowered");
  if (to == kBool) return Infix(value, "!=", Constant(loop::IntConstant(from, 0)));
  if (IsInteger(to)) {
    return IsFloat(from) ? FloatToInteger(value, from, to) : IntegerToInteger(value, from, to);
  }
  // SwiftShader's own conversion rounds twice from 2^31 up.
  if (from == kUInt32 && to == kFloat32) {
    return Call("FloatOf64", {IntegerToInteger(value, from, kUInt64)});
  }
  if (!IsPair(from)) return Convert(value, from, to);
  const std::string sign = IsSigned(from) ? "Signed" : "";
  return Call(sign + (to == kFloat32 ? "FloatOf64" : "DoubleOf64"), {value});
}

// GLSL leaves the result undefined outside the integer's range.
std::string GlslArithmetic::FloatToInteger(const std::string& value, DType from, DType to) {
  const std::string x = out_.Let(GlslType(from), value);
  const double limit = std::ldexp(1, BitWidth(to) - (IsSigned(to) ? 1 : 0));
  std::string result = Convert(x, from, to);
  if (IsPair(to)) result = Call(from == kFloat32 ? "TruncateFloatTo64" : "TruncateDoubleTo64", {x});
  const auto unless = [&](const std::string& condition, const loop::Expr& edge) {
    result = out_.Let(GlslType(to), Select({to}, condition, Constant(edge), result));
  };
  unless(Infix(x, "<=", FloatConstant(from, IsSigned(to) ? -limit : 0)),
         loop::Identity(Opcode::kMax, to));
  unless(Infix(x, ">=", FloatConstant(from, limit)), loop::Identity(Opcode::kMin, to));
  unless(Call("isnan", {x}), loop::IntConstant(to, 0));
  return result;
}

std::string GlslArithmetic::Bitcast(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (from == kFloat64) return Call("unpackDouble2x32", {value});
  if (to == kFloat64) return Call("packDouble2x32", {value});
  if (from == kFloat32) return Call(IsSigned(to) ? "floatBitsToInt" : "floatBitsToUint", {value});
  if (to == kFloat32) return Call(IsSigned(from) ? "intBitsToFloat" : "uintBitsToFloat", {value});
  return Cast(value, {from == kFloat16 ? kUInt16 : from}, {to == kFloat16 ? kUInt16 : to});
}

}  // namespace ferry::source
