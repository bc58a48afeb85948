#include "compiler/onnx/ops/activation.h"

#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// x above 0, and alpha * (exp(exponent) - 1) elsewhere. An overflow on the side that is not taken
// would spoil the gradient.
Value ExponentialLinear(Value x, Value exponent, double alpha) {
  const Value above = Above(x, 0);
  return Where(above, x, (Exp(ExceptWhere(above, exponent)) - 1) * alpha);
}

// log(1 + exp(x)), in a form that does not overflow, and has the right gradient at 0.
Value Softplus(Value x) {
  const Value above = Above(x, 0);
  return OnlyWhere(above, x) + Log(Exp(Where(above, -x, x)) + 1);
}

Value HardSigmoid(Value x, double alpha, double beta) {
  return Apply("hard_sigmoid", {x}, {{"alpha", alpha}, {"beta", beta}});
}

std::vector<Activation> Activations() {
  return {
      {"Affine", {1, 0}, [](Value x, double a, double b) { return x * a + b; }},
      {"Celu",
       {1},
       [](Value x, double a, double) { return ExponentialLinear(x, x / ScalarLike(x, a), a); }},
      {"Clip", {-HUGE_VAL, HUGE_VAL}, [](Value x, double a, double b) { return Clamp(x, a, b); }},
      {"Elu", {1}, [](Value x, double a, double) { return ExponentialLinear(x, x, a); }},
      {"HardSigmoid", {0.2, 0.5}, HardSigmoid},
      {"HardSwish", {}, [](Value x, double, double) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }},
      {"LeakyRelu",
       {0.01},
       [](Value x, double a, double) { return Apply("leaky_relu", {x}, {{"alpha", a}}); }},
      {"Mish", {}, [](Value x, double, double) { return x * Apply("tanh", {Softplus(x)}); }},
      {"Relu", {}, [](Value x, double, double) { return Apply("relu", {x}); }},
      {"ScaledTanh",
       {1, 1},
       [](Value x, double a, double b) { return Apply("tanh", {x * b}) * a; }},
      {"Selu",
       {1.67326319217681884765625, 1.05070102214813232421875},
       [](Value x, double a, double b) { return ExponentialLinear(x, x, a) * b; }},
      {"Sigmoid", {}, [](Value x, double, double) { return Apply("sigmoid", {x}); }},
      {"Softplus", {}, [](Value x, double, double) { return Softplus(x); }},
      {"Softsign", {}, [](Value x, double, double) { return x / (Abs(x) + 1); }},
      {"Swish",
       {1},
       [](Value x, double a, double) { return x * Apply("sigmoid", {Scaled(x, a)}); }},
      {"Tanh", {}, [](Value x, double, double) { return Apply("tanh", {x}); }},
      {"ThresholdedRelu", {1}, [](Value x, double a, double) { return OnlyWhere(Above(x, a), x); }},
  };
}

// The row of an operator whose attributes are the parameters of its activation.
OperatorRow Row(std::string_view op, int since, std::string_view attributes = "") {
  const auto import = [=](NodeReader& n) {
    const Activation& activation = FindActivation(op);
    std::vector<double> parameters;
    for (const auto name : absl::StrSplit(std::string(attributes), ' ', absl::SkipEmpty())) {
      parameters.push_back(n.Float(std::string(name), activation.defaults[parameters.size()]));
    }
    if (op != "Relu") n.RequireFloats(0);
    return activation(n.In(0), parameters);
  };
  return {op, since, "X", attributes, import};
}

Value ImportGelu(NodeReader& n) {
  return Apply("gelu", n.inputs(), {{"tanh", n.Choice("approximate", {"none", "tanh"}) == "tanh"}});
}

Value ImportPRelu(NodeReader& n) {
  const Value x = n.In(0);
  const Value slope = StretchFound(n.In(1), x.shape());
  if (slope == n.In(1)) n.RequireFitsWithin(1, x.shape());
  return Where(Below(x, 0), x * slope, x);
}

Value ImportShrink(NodeReader& n) {
  const Value x = IsFloat(n.In(0).dtype()) ? Widen(n.In(0)) : Cast(n.In(0), DType::kFloat64);
  const double bias = n.Float("bias", 0);
  const double bound = n.Float("lambd", 0.5);
  return Cast(Where(Below(x, -bound), x + bias, OnlyWhere(Above(x, bound), x - bias)),
              n.In(0).dtype());
}

}  // namespace

Value Activation::operator()(Value x, std::vector<double> parameters) const {
  while (parameters.size() < defaults.size()) parameters.push_back(defaults[parameters.size()]);
  parameters.resize(2);
  return Cast(function(Widen(x), parameters[0], parameters[1]), x.dtype());
}

const Activation& FindActivation(std::string_view name) {
  static const std::vector<Activation> kAll = Activations();
  for (const Activation& activation : kAll) {
    if (absl::EqualsIgnoreCase(std::string(name), std::string(activation.name))) return activation;
  }
  Unsupported("the activation \"%s\" is not supported", name);
}

OperatorRows ActivationOperators() {
  return {
      Row("Celu", 12, "alpha"),
      Row("Elu", 6, "alpha"),
      {"Gelu", 20, "X", "approximate", ImportGelu},
      Row("HardSigmoid", 6, "alpha beta"),
      Row("HardSwish", 14),
      Row("LeakyRelu", 6, "alpha"),
      Row("Mish", 18),
      {"PRelu", 7, "X slope", "", ImportPRelu},
      Row("Relu", 6),
      Row("Selu", 6, "alpha gamma"),
      {"Shrink", 9, "input", "bias lambd", ImportShrink},
      Row("Sigmoid", 6),
      Row("Softplus", 1),
      Row("Softsign", 1),
      Row("Swish", 24, "alpha"),
      Row("Tanh", 6),
      Row("ThresholdedRelu", 10, "alpha"),
  };
}

}  // namespace ferry::onnx_import
