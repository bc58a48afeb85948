// The circular and hyperbolic functions that kernels lack, from those that they have.

#include <cmath>
#include <numbers>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

using std::numbers::pi;

// `magnitude` with the sign of x.
Value OddIn(Value x, Value magnitude) { return Where(Below(x, 0), -magnitude, magnitude); }

// Unlike Abs(), it has a gradient at 0.
Value Magnitude(Value x) { return OddIn(x, x); }

// x + sign * x^3/3 + x^5/5 + sign * x^7/7..., which is atan for -1 and atanh for 1. The terms
// suffice for |x| up to 0.2.
Value OddSeries(Value x, double sign) {
  const int terms = x.dtype() == DType::kFloat64 ? 12 : 6;
  const Value square = x * x * sign;
  Value sum = ScalarLike(x, 1.0 / ((2 * terms) - 1));
  for (int k = terms - 2; k >= 0; --k) sum = sum * square + 1.0 / ((2 * k) + 1);
  return x * sum;
}

// The tangent of half the angle whose tangent is t.
Value HalfAngle(Value t) { return t / (Sqrt(t * t + 1) + 1); }

// For |t| up to 1.
Value SmallAtan(Value t) { return OddSeries(HalfAngle(HalfAngle(t)), -1) * 4; }

// For x of 0 or more. Near 0, 1 + x would lose its digits.
Value LogOnePlus(Value x) {
  const Value small = Below(x, 0.5);
  const Value near = OnlyWhere(small, x);
  return Where(small, OddSeries(near / (near + 2), 1) * 2, Log(x + 1));
}

// Past this, x^2 + 1 is x^2 in any type.
constexpr double kHuge = 1e9;

// log(2x) where x is huge, and otherwise log(1 + rest(x)).
Value InverseHyperbolic(Value x, Value (*rest)(Value x)) {
  const Value huge = Above(x, kHuge);
  return Where(huge, Log(AtLeast(x, 1)) + std::numbers::ln2,
               LogOnePlus(rest(Where(huge, ScalarLike(x, kHuge), x))));
}

Value Tan(NodeReader& /*n*/, Value x) { return Apply("sin", {x}) / Apply("cos", {x}); }

Value Atan(NodeReader& /*n*/, Value x) {
  const Value a = Magnitude(x);
  const Value steep = Above(a, 1);
  const Value angle = SmallAtan(Where(steep, 1 / AtLeast(a, 1), a));
  return OddIn(x, Where(steep, (pi / 2) - angle, angle));
}

Value Asin(NodeReader& /*n*/, Value x) { return SmallAtan(x / (Sqrt((1 - x) * (x + 1)) + 1)) * 2; }

Value Acos(NodeReader& /*n*/, Value x) {
  const Value a = Magnitude(x);
  const Value angle = SmallAtan(Sqrt((1 - a) / (a + 1))) * 2;
  return Where(Below(x, 0), pi - angle, angle);
}

// By halves, as exp(x) overflows sooner than cosh(x).
Value Cosh(NodeReader& /*n*/, Value x) {
  const Value root = Exp(Magnitude(x) * 0.5);
  const Value inverse = 1 / root;
  return root * 0.5 * root + inverse * 0.5 * inverse;
}

Value Sinh(NodeReader& n, Value x) { return Apply("tanh", {x}) * Cosh(n, x); }

Value Asinh(NodeReader& /*n*/, Value x) {
  return OddIn(x, InverseHyperbolic(Magnitude(x), [](Value a) { return a + a * HalfAngle(a); }));
}

Value Acosh(NodeReader& /*n*/, Value x) {
  return InverseHyperbolic(x, [](Value a) { return a - 1 + Sqrt(a - 1) * Sqrt(a + 1); });
}

Value Atanh(NodeReader& /*n*/, Value x) {
  const Value a = Magnitude(x);
  const Value half = LogOnePlus(a * 2 / (1 - a)) * 0.5;
  return Where(Above(a, 1), ScalarLike(x, NAN), OddIn(x, half));
}

}  // namespace

OperatorRows TrigonometryOperators() {
  return {
      {"Acos", 7, "input", "", Formula(Acos)}, {"Acosh", 9, "input", "", Formula(Acosh)},
      {"Asin", 7, "input", "", Formula(Asin)}, {"Asinh", 9, "input", "", Formula(Asinh)},
      {"Atan", 7, "input", "", Formula(Atan)}, {"Atanh", 9, "input", "", Formula(Atanh)},
      {"Cosh", 9, "input", "", Formula(Cosh)}, {"Sinh", 9, "input", "", Formula(Sinh)},
      {"Tan", 7, "input", "", Formula(Tan)},
  };
}

}  // namespace ferry::onnx_import
