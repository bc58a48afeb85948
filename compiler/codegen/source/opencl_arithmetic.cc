#include "compiler/codegen/source/opencl_arithmetic.h"

#include <bit>
#include <limits>

#include "common/status.h"

namespace ferry::source {
namespace {

using enum DType;
using loop::Opcode;
using loop::Type;
using Operands = std::vector<std::string>;

// Some drivers print warnings, as of an integer that is compared with itself, on standard error.
constexpr char kPrelude[] = R"(#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#endif
#pragma OPENCL FP_CONTRACT OFF

float WidenHalf(ushort bits) { return vload_half(0, (private const half*)&bits); }

ushort NarrowToHalf(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (private half*)&bits);
  return bits;
}

#if defined(cl_khr_integer_dot_product) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define DotBytes(a, b) dot_4x8packed_ss_int(as_uint(a), as_uint(b))
#elif defined(cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define DotBytes(a, b) arm_dot(as_char4(a), as_char4(b))
#else
int DotBytes(int a, int b) {
  int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return products.x + products.y + products.z + products.w;
}
#endif
)";

// This fuses only where the hardware can. fma() is emulated elsewhere, at great cost, and mad() may
// be as inexact as it likes.
constexpr char kMulAdd[] = R"(
%1$s MulAdd%2$d(%1$s a, %1$s b, %1$s c) {
#pragma OPENCL FP_CONTRACT ON
  return a * b + c;
}
)";

std::string Convert(DType to, const std::string& value) {
  return "(" + OpenClType(to) + ")" + Operand(value);
}

// C widens a narrower integer to an int before any operation.
std::string Narrow(DType dtype, const std::string& value) {
  return dtype != kBool && BitWidth(dtype) < 32 ? Convert(dtype, value) : value;
}

// The type in which arithmetic on an integer wraps, and a value on its way into and out of it.
DType Wrapping(DType dtype) { return BitWidth(dtype) == 64 ? kUInt64 : kUInt32; }
std::string ToWrapping(DType dtype, const std::string& value) {
  return dtype == Wrapping(dtype) ? value : Convert(Wrapping(dtype), value);
}
std::string FromWrapping(DType dtype, const std::string& value) {
  return dtype == Wrapping(dtype) ? value : Convert(dtype, value);
}

std::string Wrapped(DType dtype, const std::string& a, const std::string& op,
                    const std::string& b) {
  return FromWrapping(dtype, Infix(ToWrapping(dtype, a), op, ToWrapping(dtype, b)));
}

std::string IntegerConstant(DType dtype, int64_t value) {
  const bool wide = BitWidth(dtype) == 64;
  if (!IsSigned(dtype)) {
    return Narrow(dtype, std::to_string(static_cast<uint64_t>(value)) + (wide ? "ul" : "u"));
  }
  // A minus is no part of a literal, so the lowest value has none.
  if (wide && value == std::numeric_limits<int64_t>::min()) return "LONG_MIN";
  if (!wide && value == std::numeric_limits<int32_t>::min()) return "INT_MIN";
  return Narrow(dtype, std::to_string(value) + (wide ? "l" : ""));
}

std::string FloatConstant(DType dtype, double value) {
  const bool single = dtype == kFloat32;
  if (const auto digits = FloatDigits(dtype, value)) return single ? *digits + "f" : *digits;
  return single
             ? absl::StrFormat("as_float(%#xu)", std::bit_cast<uint32_t>(static_cast<float>(value)))
             : absl::StrFormat("as_double(%#xul)", std::bit_cast<uint64_t>(value));
}

std::string ApplyBool(Opcode opcode, const Operands& x) {
  switch (opcode) {
    case Opcode::kMul:
    case Opcode::kMin:
    case Opcode::kAnd: return Infix(x[0], "&&", x[1]);
    case Opcode::kMax:
    case Opcode::kOr: return Infix(x[0], "||", x[1]);
    case Opcode::kXor: return Infix(x[0], "!=", x[1]);
    case Opcode::kNot: return "!" + Operand(x[0]);
    default: Bug("opcode %d does not apply to bools", static_cast<int>(opcode));
  }
}

}  // namespace

std::string OpenClType(DType dtype) {
  if (dtype == kBool) return "bool";
  if (dtype == kFloat32) return "float";
  if (dtype == kFloat64) return "double";
  constexpr std::array kIntegers = {"char", "short", "int", "long"};
  return std::string(IsSigned(dtype) ? "" : "u") +
         kIntegers.at(std::countr_zero<unsigned>(ByteWidth(dtype)));
}

std::string OpenClPrelude(bool with_float64) {
  std::string text = kPrelude + absl::StrFormat(kMulAdd, "float", 32);
  if (with_float64) {
    text += "\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    text += absl::StrFormat(kMulAdd, "double", 64);
  }
  return text;
}

std::string OpenClArithmetic::TypeName(Type type) const { return OpenClType(HeldAs(type)); }

std::string OpenClArithmetic::Constant(const loop::Expr& constant) const {
  if (const std::optional<Size> size = constant.size()) return std::to_string(size->offset());
  const DType dtype = constant.dtype();
  if (dtype == kBool) return constant.Is(true) ? "true" : "false";
  if (dtype == kFloat16) return IntegerConstant(kUInt16, DoubleToHalf(constant->real));
  return IsFloat(dtype) ? FloatConstant(dtype, constant->real)
                        : IntegerConstant(dtype, constant->integer);
}

std::string OpenClArithmetic::Apply(Opcode opcode, Type type, const Operands& x) {
  const DType dtype = HeldAs(type);
  if (dtype == kFloat16) Bug("arithmetic on float16");
  if (opcode == Opcode::kEqual) return Infix(x[0], "==", x[1]);
  if (opcode == Opcode::kLess) return Infix(x[0], "<", x[1]);
  if (opcode == Opcode::kLessEqual) return Infix(x[0], "<=", x[1]);
  if (opcode == Opcode::kDotSigned)
    return Wrapped(dtype, Call("DotBytes", {x[0], x[1]}), "+", x[2]);
  if (opcode == Opcode::kPopcount) return Call("popcount", x);
  if (dtype == kBool) return ApplyBool(opcode, x);
  return IsFloat(dtype) ? ApplyFloat(opcode, dtype, x) : ApplyInteger(opcode, dtype, x);
}

std::string OpenClArithmetic::ApplyFloat(Opcode opcode, DType dtype, const Operands& x) {
  switch (opcode) {
    case Opcode::kAdd: return Infix(x[0], "+", x[1]);
    case Opcode::kSub: return Infix(x[0], "-", x[1]);
    case Opcode::kMul: return Infix(x[0], "*", x[1]);
    case Opcode::kDiv: return Infix(x[0], "/", x[1]);
    case Opcode::kMin: return FloatExtreme(/*minimum=*/true, dtype, x[0], x[1]);
    case Opcode::kMax: return FloatExtreme(/*minimum=*/false, dtype, x[0], x[1]);
    case Opcode::kMulAdd: return Call("MulAdd" + std::to_string(BitWidth(dtype)), x);
    case Opcode::kNegate: return "-" + Operand(x[0]);
    case Opcode::kAbs: return Call("fabs", x);
    case Opcode::kFloor: return Call("floor", x);
    case Opcode::kCeil: return Call("ceil", x);
    case Opcode::kRound: return Call("rint", x);
    case Opcode::kSqrt: return Call("sqrt", x);
    default: Bug("opcode %d does not apply to floats", static_cast<int>(opcode));
  }
}

std::string OpenClArithmetic::ApplyInteger(Opcode opcode, DType dtype, const Operands& x) {
  switch (opcode) {
    case Opcode::kAdd: return Wrapped(dtype, x[0], "+", x[1]);
    case Opcode::kSub: return Wrapped(dtype, x[0], "-", x[1]);
    case Opcode::kMul: return Wrapped(dtype, x[0], "*", x[1]);
    case Opcode::kDiv: return Divide(dtype, x[0], x[1]);
    case Opcode::kMin: return Call("min", x);
    case Opcode::kMax: return Call("max", x);
    case Opcode::kAnd: return Narrow(dtype, Infix(x[0], "&", x[1]));
    case Opcode::kOr: return Narrow(dtype, Infix(x[0], "|", x[1]));
    case Opcode::kXor: return Narrow(dtype, Infix(x[0], "^", x[1]));
    case Opcode::kShiftLeft:
    case Opcode::kShiftRight: return Shift(opcode, dtype, x[0], x[1]);
    case Opcode::kMulAdd: return Wrapped(dtype, Wrapped(dtype, x[0], "*", x[1]), "+", x[2]);
    case Opcode::kNot: return Narrow(dtype, "~" + Operand(x[0]));
    case Opcode::kNegate: return FromWrapping(dtype, "-" + Operand(ToWrapping(dtype, x[0])));
    case Opcode::kAbs: {
      if (!IsSigned(dtype)) return x[0];
      // Compilers take abs() of the lowest value to be undefined.
      const std::string a = out_.Let(OpenClType(dtype), x[0]);
      return Call("max", {a, ApplyInteger(Opcode::kNegate, dtype, {a})});
    }
    default: Bug("opcode %d does not apply to integers", static_cast<int>(opcode));
  }
}

// C leaves open a division by 0, and of the lowest value by -1. A product gives both results.
std::string OpenClArithmetic::Divide(DType dtype, std::string a, std::string b) {
  a = out_.Let(OpenClType(dtype), a);
  b = out_.Let(OpenClType(dtype), b);
  std::string open = Infix(b, "==", "0");
  if (IsSigned(dtype)) open = Infix(open, "||", Infix(b, "==", "-1"));
  return Select({dtype}, open, Wrapped(dtype, a, "*", b), Infix(a, "/", b));
}

// OpenCL takes a count modulo the width.
std::string OpenClArithmetic::Shift(Opcode opcode, DType dtype, const std::string& a,
                                    const std::string& b) {
  const std::string count = out_.Let(OpenClType(Wrapping(dtype)), ToWrapping(dtype, b));
  const std::string most = IntegerConstant(Wrapping(dtype), BitWidth(dtype) - 1);
  if (opcode == Opcode::kShiftRight && IsSigned(dtype)) {
    return Narrow(dtype, Infix(a, ">>", Call("min", {count, most})));
  }
  const std::string op = opcode == Opcode::kShiftLeft ? "<<" : ">>";
  return Select({dtype}, Infix(count, "<=", most),
                FromWrapping(dtype, Infix(ToWrapping(dtype, a), op, count)), "0");
}

std::string OpenClArithmetic::Select(Type type, const std::string& condition,
                                     const std::string& if_true, const std::string& if_false) {
  return Narrow(HeldAs(type), Infix(condition, "?", if_true) + " : " + Operand(if_false));
}

std::string OpenClArithmetic::Cast(const std::string& value, Type from_type, Type to_type) {
  const DType from = HeldAs(from_type);
  const DType to = HeldAs(to_type);
  if (from == to) return value;
  if (from == kFloat16) return Call("WidenHalf", {value});
  if (to == kFloat16) return Call("NarrowToHalf", {value});
  if (to == kBool) return Infix(value, "!=", "0");
  if (IsFloat(from) && IsInteger(to)) return Call("convert_" + OpenClType(to) + "_sat", {value});
  return Convert(to, value);
}

std::string OpenClArithmetic::Bitcast(const std::string& value, DType /*from*/, DType to) {
  return Call("as_" + OpenClType(to), {value});
}

}  // namespace ferry::source
