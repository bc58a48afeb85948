// Arithmetic, comparisons, activations and casts.

#include <limits>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// The graph operator of the same meaning.
ImportFunction Same(std::string_view op) {
  return [=](NodeReader& n) { return Apply(op, n.inputs()); };
}

// Joins any number of inputs with a binary graph operator.
ImportFunction Joined(std::string_view op) {
  return [=](NodeReader& n) {
    Value result = n.In(0);
    for (size_t i = 1; i < n.inputs().size(); ++i) result = Apply(op, {result, n.In(i)});
    return result;
  };
}

// A function of floats that takes several steps.
ImportFunction Formula(Value (*function)(NodeReader&, Value x)) {
  return [=](NodeReader& n) {
    if (!IsFloat(n.In(0).dtype())) Fail("%s must hold floats", n.Describe(0));
    return Cast(function(n, Widen(n.In(0))), n.In(0).dtype());
  };
}

Value Not(Value x) { return Apply("logical_not", {x}); }
Value Differ(Value a, Value b) { return Not(Apply("equal", {a, b})); }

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
  const Value x = Cast(n.In(0), common);
  const Value y = n.In(1);
  Value power = Apply("power", {x, Cast(y, common)});
  if (IsFloat(common) && IsInteger(exponent) && MayRoundToEven(y)) {
    const Value two = ScalarLike(y, 2);
    const Value negative = Apply("logical_and", {Below(x, 0), Differ(y / two * two, y)});
    power = Where(negative, Apply("negative", {Apply("abs", {power})}), power);
  }
  return Cast(power, base);
}

Value ImportMod(NodeReader& n) {
  const Value a = n.In(0);
  const Value b = n.In(1);
  const Value remainder = Apply("mod", {a, b});
  if (n.Flag("fmod") || IsUnsigned(a.dtype())) return remainder;
  const Value has_wrong_sign = Where(Below(b, 0), Above(remainder, 0), Below(remainder, 0));
  return Where(has_wrong_sign, remainder + b, remainder);
}

Value ImportMean(NodeReader& n) {
  Value sum = Widen(n.In(0));
  for (size_t i = 1; i < n.inputs().size(); ++i) sum = sum + Widen(n.In(i));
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

Values ImportDropout(NodeReader& n) {
  n.Ignore("seed");
  if (n.Float("ratio", 0.5) != 0 && n.Flag("training_mode")) {
    Unsupported("dropping elements at random is not supported; export the model for inference");
  }
  const Value x = n.In(0);
  if (!n.Wants(1)) return {x};
  const DType mask = n.since() < 10 ? x.dtype() : DType::kBool;
  return {x, BroadcastTo(n.graph().AddConstant(Tensor::FromInts(mask, {}, {1})), x.shape())};
}

Value ImportGelu(NodeReader& n) {
  return Apply("gelu", n.inputs(), {{"tanh", n.Choice("approximate", {"none", "tanh"}) == "tanh"}});
}

Value ImportLeakyRelu(NodeReader& n) {
  return Apply("leaky_relu", n.inputs(), {{"alpha", n.Float("alpha", 0.01)}});
}

Value ImportPRelu(NodeReader& n) {
  const Value x = n.In(0);
  n.RequireFitsWithin(1, x.shape());
  return Where(Below(x, 0), x * n.In(1), x);
}

Value ImportHardSigmoid(NodeReader& n) {
  return Apply("hard_sigmoid", n.inputs(),
               {{"alpha", n.Float("alpha", 0.2)}, {"beta", n.Float("beta", 0.5)}});
}

Value HardSwish(NodeReader& /*n*/, Value x) {
  return x * Apply("hard_sigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}});
}

// x above 0, and alpha * (exp(exponent) - 1) elsewhere. An overflow on the side that is not taken
// would spoil the gradient.
Value ExponentialLinear(Value x, Value exponent, double alpha) {
  const Value above = Above(x, 0);
  return Where(above, x, (Apply("exp", {ExceptWhere(above, exponent)}) - 1) * alpha);
}

Value Elu(NodeReader& n, Value x) { return ExponentialLinear(x, x, n.Float("alpha", 1)); }

Value Celu(NodeReader& n, Value x) {
  const double alpha = n.Float("alpha", 1);
  return ExponentialLinear(x, x / ScalarLike(x, alpha), alpha);
}

Value Selu(NodeReader& n, Value x) {
  const Value y = ExponentialLinear(x, x, n.Float("alpha", 1.67326319217681884765625));
  return y * ScalarLike(x, n.Float("gamma", 1.05070102214813232421875));
}

// log(1 + exp(x)), in a form that does not overflow, and has the right gradient at 0.
Value Softplus(NodeReader& /*n*/, Value x) {
  const Value above = Above(x, 0);
  return OnlyWhere(above, x) + Apply("log", {Apply("exp", {Where(above, -x, x)}) + 1});
}

Value Mish(NodeReader& n, Value x) { return x * Apply("tanh", {Softplus(n, x)}); }

Value Softsign(NodeReader& /*n*/, Value x) { return x / (Apply("abs", {x}) + ScalarLike(x, 1)); }

Value ThresholdedRelu(NodeReader& n, Value x) {
  const Value above = Above(x, n.Float("alpha", 1));
  return Where(above, x, ScalarLike(x, 0));
}

Value Reciprocal(NodeReader& /*n*/, Value x) { return ScalarLike(x, 1) / x; }

}  // namespace

OperatorRows ElementwiseOperators() {
  return {
      {"Abs", 6, "X", "", Same("abs")},
      {"Add", 7, "A B", "", Same("add")},
      {"And", 7, "A B", "", Same("logical_and")},
      {"Cast", 6, "input", "@to", ImportCast},
      {"Cast", 19, "input", "@to saturate", ImportCast},
      {"Cast", 24, "input", "@to saturate round_mode", ImportCast},
      {"CastLike", 15, "input ^target_type", "", ImportCast},
      {"CastLike", 19, "input ^target_type", "saturate", ImportCast},
      {"CastLike", 24, "input ^target_type", "saturate round_mode", ImportCast},
      {"Ceil", 6, "X", "", Same("ceil")},
      {"Celu", 12, "X", "alpha", Formula(Celu)},
      {"Clip", 6, "input", "min max", ImportClip},
      {"Clip", 11, "input min? max?", "", ImportClip},
      {"Cos", 7, "input", "", Same("cos")},
      {"Div", 7, "A B", "", Same("divide")},
      {"Dropout", 7, "data", "ratio", ImportDropout, 2},
      {"Dropout", 10, "data", "ratio", ImportDropout, 2},
      {"Dropout", 12, "data $ratio? $training_mode?", "seed", ImportDropout, 2},
      {"Elu", 6, "X", "alpha", Formula(Elu)},
      {"Equal", 7, "A B", "", Same("equal")},
      {"Erf", 9, "input", "", Same("erf")},
      {"Exp", 6, "input", "", Same("exp")},
      {"Floor", 6, "X", "", Same("floor")},
      {"Gelu", 20, "X", "approximate", ImportGelu},
      {"Greater", 7, "A B", "", Same("greater")},
      {"GreaterOrEqual", 12, "A B", "", Same("greater_equal")},
      {"HardSigmoid", 6, "X", "alpha beta", ImportHardSigmoid},
      {"HardSwish", 14, "X", "", Formula(HardSwish)},
      {"Identity", 1, "input", "", [](NodeReader& n) { return n.In(0); }},
      {"IsInf", 10, "X", "detect_negative detect_positive", ImportIsInf},
      {"IsNaN", 9, "X", "", [](NodeReader& n) { return Differ(n.In(0), n.In(0)); }},
      {"LeakyRelu", 6, "X", "alpha", ImportLeakyRelu},
      {"Less", 7, "A B", "", Same("less")},
      {"LessOrEqual", 12, "A B", "", Same("less_equal")},
      {"Log", 6, "input", "", Same("log")},
      {"Max", 6, "data*", "", Joined("maximum")},
      {"Mean", 6, "data*", "", ImportMean},
      {"Min", 6, "data*", "", Joined("minimum")},
      {"Mish", 18, "X", "", Formula(Mish)},
      {"Mod", 10, "A B", "fmod", ImportMod},
      {"Mul", 7, "A B", "", Same("multiply")},
      {"Neg", 6, "X", "", Same("negative")},
      {"Not", 1, "X", "", Same("logical_not")},
      {"Or", 7, "A B", "", Same("logical_or")},
      {"Pow", 7, "X Y", "", ImportPow},
      {"PRelu", 7, "X slope", "", ImportPRelu},
      {"Reciprocal", 6, "X", "", Formula(Reciprocal)},
      {"Relu", 6, "X", "", Same("relu")},
      {"Round", 11, "X", "", Same("round")},
      {"Selu", 6, "X", "alpha gamma", Formula(Selu)},
      {"Sigmoid", 6, "X", "", Same("sigmoid")},
      {"Sign", 9, "input", "", ImportSign},
      {"Sin", 7, "input", "", Same("sin")},
      {"Softplus", 1, "X", "", Formula(Softplus)},
      {"Softsign", 1, "input", "", Formula(Softsign)},
      {"Sqrt", 6, "X", "", Same("sqrt")},
      {"Sub", 7, "A B", "", Same("subtract")},
      {"Sum", 6, "data*", "", Joined("add")},
      {"Tanh", 6, "input", "", Same("tanh")},
      {"ThresholdedRelu", 10, "X", "alpha", Formula(ThresholdedRelu)},
      {"Where", 9, "condition X Y", "", Same("where")},
      {"Xor", 7, "A B", "", [](NodeReader& n) { return Differ(n.In(0), n.In(1)); }},
  };
}

}  // namespace ferry::onnx_import
