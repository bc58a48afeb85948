// Arithmetic, comparisons and casts.

#include <algorithm>
#include <limits>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// The graph operator of the same meaning.
ImportFunction Same(std::string_view op) {
  return [=](NodeReader& n) { return Apply(op, BroadcastFound(n.inputs())); };
}

// Joins any number of inputs with a binary graph operator.
ImportFunction Joined(std::string_view op) {
  return [=](NodeReader& n) {
    Value result = n.In(0);
    for (size_t i = 1; i < n.inputs().size(); ++i)
      result = Apply(op, BroadcastFound({result, n.In(i)}));
    return result;
  };
}

// Whether an odd one among these integers may become even as a float32.
bool MayRoundToEven(Value integers) {
  const Tensor* known = integers.constant();
  if (known == nullptr) return ByteWidth(integers.dtype()) >= 4;
  for (int64_t i = 0; i < known->elements(); ++i) {
    if (std::abs(known->DoubleAt(i)) > 0x1p24) return true;
  }
  return false;
}

Value ImportPow(NodeReader& n) {
  const DType base = n.In(0).dtype();
  const DType exponent = n.In(1).dtype();
  DType common = base;
  if (base != exponent && IsFloat(base)) {
    common = exponent == DType::kFloat64 ? exponent : ComputeType(base);
  } else if (base != exponent) {
    common = IsFloat(exponent) ? DType::kFloat64 : DType::kInt64;
  }
  const Values operands = BroadcastFound(n.inputs());
  const Value x = Cast(operands[0], common);
  const Value y = operands[1];
  Value power = Apply("power", {x, Cast(y, common)});
  if (IsFloat(common) && IsInteger(exponent) && MayRoundToEven(y)) {
    const Value two = ScalarLike(y, 2);
    const Value negative = Apply("logical_and", {Below(x, 0), Differ(y / two * two, y)});
    power = Where(negative, Apply("negative", {Apply("abs", {power})}), power);
  }
  return Cast(power, base);
}

// Sizes have this remainder themselves, whatever their sign. It is how models pad to a multiple.
Value RemainderOfSizes(NodeReader& n) {
  const Value a = n.In(0);
  const Value b = n.In(1);
  const auto is_known = [&](Value v) { return IsSigned(v.dtype()) && n.known().NeedsNoData(v); };
  if (n.Flag("fmod") || !is_known(a) || !is_known(b) || a.dtype() != b.dtype() ||
      n.known().IsConstant(a) || Product(b.shape()) != 1)
    return {};
  const std::optional<Size> divisor = n.scope().KnownSize(b);
  std::optional<Shape> sizes = n.known().Elements(a);
  if (!sizes || !divisor || divisor->constant() < 1) return {};
  for (Size& size : *sizes) size = size % *divisor;
  const Value remainders = Reshape(n.graph().Add("sizes", {}, {{"values", *sizes}}), a.shape());
  return ExpandRank(Cast(remainders, a.dtype()), std::max(a.rank(), b.rank()));
}

Value ImportMod(NodeReader& n) {
  if (const Value remainder = RemainderOfSizes(n)) return remainder;
  const Values operands = BroadcastFound(n.inputs());
  const Value a = operands[0];
  const Value b = operands[1];
  const Value remainder = Apply("mod", {a, b});
  if (n.Flag("fmod") || IsUnsigned(a.dtype())) return remainder;
  const Value has_wrong_sign = Where(Below(b, 0), Above(remainder, 0), Below(remainder, 0));
  return Where(has_wrong_sign, remainder + b, remainder);
}

Value ImportMean(NodeReader& n) {
  Value sum;
  for (const Value& term : BroadcastFound(n.inputs())) sum = Plus(sum, Widen(term));
  return Cast(sum / ScalarLike(sum, static_cast<double>(n.inputs().size())), n.In(0).dtype());
}

Value ImportClip(NodeReader& n) {
  Value x = n.In(0);
  if (const Value low = n.Scalar("min", x)) x = Apply("maximum", {x, low});
  if (const Value high = n.Scalar("max", x)) x = Apply("minimum", {x, high});
  return x;
}

Value ImportSign(NodeReader& n) {
  const Value x = n.In(0);
  return Where(Above(x, 0), ScalarLike(x, 1),
               Where(Below(x, 0), ScalarLike(x, -1), Apply("stop_gradient", {x})));
}

Value ImportIsInf(NodeReader& n) {
  const Value x = n.In(0);
  const bool negative = n.Flag("detect_negative", true);
  const bool positive = n.Flag("detect_positive", true);
  if (negative && positive) return IsInfinite(x);
  if (!negative && !positive) return Apply("less", {x, x});
  const double infinity = std::numeric_limits<double>::infinity();
  return Apply("equal", {x, ScalarLike(x, positive ? infinity : -infinity)});
}

Value ImportCast(NodeReader& n) {
  // These only concern the 8-bit floats.
  n.Ignore("saturate");
  n.Ignore("round_mode");
  return Cast(n.In(0), n.In(1) ? n.In(1).dtype() : n.Type("to"));
}

Value ImportBitShift(NodeReader& n) {
  if (!n.Has("direction")) Fail("its attribute \"direction\" is missing");
  const bool left = n.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return Apply(left ? "left_shift" : "right_shift", BroadcastFound(n.inputs()));
}

Value ImportBitwiseNot(NodeReader& n) {
  return Apply("bitwise_xor", {n.In(0), SizeLike(n.In(0), -1)});
}

Value ImportBitCast(NodeReader& n) {
  return Apply("bitcast", n.inputs(), {{"dtype", n.Type("to")}});
}

Value Reciprocal(NodeReader& /*n*/, Value x) { return 1 / x; }

}  // namespace

OperatorRows ElementwiseOperators() {
  return {
      {"Abs", 6, "X", "", Same("abs")},
      {"Add", 7, "A B", "", Same("add")},
      {"And", 7, "A B", "", Same("logical_and")},
      {"BitCast", 26, "input", "@to", ImportBitCast},
      {"BitShift", 11, "X Y", "direction", ImportBitShift},
      {"BitwiseAnd", 18, "A B", "", Same("bitwise_and")},
      {"BitwiseNot", 18, "X", "", ImportBitwiseNot},
      {"BitwiseOr", 18, "A B", "", Same("bitwise_or")},
      {"BitwiseXor", 18, "A B", "", Same("bitwise_xor")},
      {"Cast", 6, "input", "@to", ImportCast},
      {"Cast", 19, "input", "@to saturate", ImportCast},
      {"Cast", 24, "input", "@to saturate round_mode", ImportCast},
      {"CastLike", 15, "input ^target_type", "", ImportCast},
      {"CastLike", 19, "input ^target_type", "saturate", ImportCast},
      {"CastLike", 24, "input ^target_type", "saturate round_mode", ImportCast},
      {"Ceil", 6, "X", "", Same("ceil")},
      {"Clip", 6, "input", "min max", ImportClip},
      {"Clip", 11, "input min? max?", "", ImportClip},
      {"Cos", 7, "input", "", Same("cos")},
      {"Div", 7, "A B", "", Same("divide")},
      {"Equal", 7, "A B", "", Same("equal")},
      {"Erf", 9, "input", "", Same("erf")},
      {"Exp", 6, "input", "", Same("exp")},
      {"Floor", 6, "X", "", Same("floor")},
      {"Greater", 7, "A B", "", Same("greater")},
      {"GreaterOrEqual", 12, "A B", "", Same("greater_equal")},
      {"Identity", 1, "[input", "", [](NodeReader& n) { return n.In(0); }},
      {"IsInf", 10, "X", "detect_negative detect_positive", ImportIsInf},
      {"IsNaN", 9, "X", "", [](NodeReader& n) { return Differ(n.In(0), n.In(0)); }},
      {"Less", 7, "A B", "", Same("less")},
      {"LessOrEqual", 12, "A B", "", Same("less_equal")},
      {"Log", 6, "input", "", Same("log")},
      {"Max", 6, "data*", "", Joined("maximum")},
      {"Mean", 6, "data*", "", ImportMean},
      {"Min", 6, "data*", "", Joined("minimum")},
      {"Mod", 10, "A B", "fmod", ImportMod},
      {"Mul", 7, "A B", "", Same("multiply")},
      {"Neg", 6, "X", "", Same("negative")},
      {"Not", 1, "X", "", Same("logical_not")},
      {"Or", 7, "A B", "", Same("logical_or")},
      {"Pow", 7, "X Y", "", ImportPow},
      {"Reciprocal", 6, "X", "", Formula(Reciprocal)},
      {"Round", 11, "X", "", Same("round")},
      {"Sign", 9, "input", "", ImportSign},
      {"Sin", 7, "input", "", Same("sin")},
      {"Sqrt", 6, "X", "", Same("sqrt")},
      {"Sub", 7, "A B", "", Same("subtract")},
      {"Sum", 6, "data*", "", Joined("add")},
      {"Where", 9, "condition X Y", "", Same("where")},
      {"Xor", 7, "A B", "",
       [](NodeReader& n) { return Not(Apply("equal", BroadcastFound(n.inputs()))); }},
  };
}

}  // namespace ferry::onnx_import
