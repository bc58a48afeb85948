// Operators that compute each element from the elements at the same place.

#include <cmath>
#include <numbers>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/loop/formulas.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Constant;
using loop::Opcode;
using X = const Expr&;
using enum Takes;

using UnaryFunction = std::function<Expr(const Call&, X)>;
using BinaryFunction = std::function<Expr(X, X)>;
using GradientRule = std::function<Values(const Call&, Value dy)>;

Op Unary(std::string name, std::string description, Takes takes, const UnaryFunction& function) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Pattern(Fusion::kElementwise)
      .Type([=](const Call& c) { return TensorType{CommonType(c, takes), c.In(0).shape}; })
      .Compute([=](const Call& c, const Index& i) { return function(c, c.In(0)(i)); });
}

Op Unary(std::string name, std::string description, Takes takes, Opcode opcode) {
  return Unary(std::move(name), std::move(description), takes,
               [=](const Call&, X x) { return Apply(opcode, {x}); });
}

Op Binary(std::string name, std::string description, Takes takes, const BinaryFunction& function,
          std::optional<DType> result = std::nullopt) {
  return Op(std::move(name), std::move(description))
      .Input("a")
      .Input("b")
      .Pattern(Fusion::kBroadcast)
      .Type([=](const Call& c) {
        return TensorType{result.value_or(CommonType(c, takes)), BroadcastInputs(c)};
      })
      .Compute([=](const Call& c, const Index& i) {
        const Expr a = c.In(0).Broadcast(i);
        return function(a, c.In(1).Broadcast(i));
      });
}

Op Comparison(std::string name, std::string description, const BinaryFunction& function) {
  return Binary(std::move(name), std::move(description), kNumbers, function, DType::kBool).Flat();
}

// The gradient of y = f(x), from its derivative.
GradientRule Slope(Value (*derivative)(Value x, Value y)) {
  return [=](const Call& c, Value dy) { return Values{dy * derivative(c.Arg(0), c.Result())}; };
}

Expr FloatAttr(const Call& c, std::string_view attr, X like) {
  return Constant(like.dtype(), c.Float(attr));
}

// A function of floats that costs many operations.
Op Math(std::string name, std::string description, Opcode opcode,
        Value (*derivative)(Value x, Value y)) {
  return Unary(std::move(name), std::move(description), kFloats, opcode)
      .Costly()
      .Gradient(Slope(derivative));
}

std::vector<OpDef> MathOps() {
  return {
      Math("sqrt", "The square root.", Opcode::kSqrt, [](Value, Value y) { return 0.5 / y; }),
      Math("exp", "e to the power x.", Opcode::kExp, [](Value, Value y) { return y; }),
      Math("log", "The natural logarithm.", Opcode::kLog, [](Value x, Value) { return 1 / x; }),
      Math("sin", "The sine.", Opcode::kSin, [](Value x, Value) { return Apply("cos", {x}); }),
      Math("cos", "The cosine.", Opcode::kCos, [](Value x, Value) { return -Apply("sin", {x}); }),
      Math("tanh", "The hyperbolic tangent.", Opcode::kTanh,
           [](Value, Value y) { return 1 - y * y; }),
      Math(
          "erf", "The error function.", Opcode::kErf,
          [](Value x, Value) { return Apply("exp", {-(x * x)}) * (2 * std::numbers::inv_sqrtpi); }),
      Math("sigmoid", "1 / (1 + exp(-x)).", Opcode::kSigmoid,
           [](Value, Value y) { return y * (1 - y); }),
  };
}

// (1 + tanh(u)) / 2 is sigmoid(2u), and for GELU 2u is x * (kGeluLinear + kGeluCubic * x * x).
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

OpDef Gelu() {
  const auto gelu = [](const Call& c, X x) {
    const auto number = [&](double value) { return Constant(x.dtype(), value); };
    if (c.Flag("tanh")) {
      return x *
             Apply(Opcode::kSigmoid, {x * MulAdd(x * x, number(kGeluCubic), number(kGeluLinear))});
    }
    const Expr half = x * number(0.5);
    return MulAdd(half, Apply(Opcode::kErf, {x * number(std::numbers::sqrt2 / 2)}), half);
  };
  return Unary("gelu", "x times the normal distribution function, or its form with tanh.", kFloats,
               gelu)
      .Attr("tanh", 0)
      .Costly()
      .Gradient([](const Call& c, Value dy) -> Values {
        const Value x = c.Arg(0);
        if (c.Flag("tanh")) {
          const Value s = Apply("sigmoid", {x * (x * x * kGeluCubic + kGeluLinear)});
          return {dy * (s + x * s * (1 - s) * (x * x * (3 * kGeluCubic) + kGeluLinear))};
        }
        const Value u = x * (std::numbers::sqrt2 / 2);
        return {dy * (Apply("erf", {u}) * 0.5 + 0.5 +
                      u * Apply("exp", {-(u * u)}) * std::numbers::inv_sqrtpi)};
      });
}

OpDef HardSigmoid() {
  return Unary("hard_sigmoid", "alpha*x + beta, held between 0 and 1.", kFloats,
               [](const Call& c, X x) {
                 return Clamp(MulAdd(x, FloatAttr(c, "alpha", x), FloatAttr(c, "beta", x)), 0, 1);
               })
      .Attr("alpha", 0.2)
      .Attr("beta", 0.5)
      .Gradient([](const Call& c, Value dy) {
        const Value y = c.Result();
        return Values{OnlyWhere(Above(y, 0), OnlyWhere(Below(y, 1), dy * c.Float("alpha")))};
      });
}

OpDef Clip() {
  return Op("clip", "x, held between min and max. The gradient passes at the bounds.")
      .Input("x")
      .Attr("min", -HUGE_VAL)
      .Attr("max", HUGE_VAL)
      .Pattern(Fusion::kElementwise)
      .Expand([](const Call& c) {
        CommonType(c, kNumbers);
        const Value x = c.Arg(0);
        const Value raised = Apply("maximum", {x, ScalarLike(x, c.FloatFor("min", x.dtype()))});
        return Apply("minimum", {raised, ScalarLike(x, c.FloatFor("max", x.dtype()))});
      });
}

OpDef Prelu() {
  return Op("prelu", "slope*x below 0, and x elsewhere, with a slope for each position on an axis.")
      .Input("x")
      .Input("slope")
      .Attr("axis", 1)
      .Pattern(Fusion::kBroadcast)
      .Expand([](const Call& c) {
        CommonType(c, kNumbers);
        const Value x = c.Arg(0);
        return Where(Above(x, 0), x, x * VectorAlong(c, 1, c.Axis("axis")));
      });
}

std::vector<OpDef> UnaryOps() {
  const auto same = [](const Call&, X x) { return x; };
  return {
      Unary("copy", "x itself.", kAny, same).Gradient([](const Call&, Value dy) {
        return Values{dy};
      }),
      Unary("stop_gradient", "x itself, through which no gradient passes.", kAny, same).Flat(),
      Unary("abs", "The absolute value. No gradient passes at 0.", kNumbers, Opcode::kAbs)
          .Gradient([](const Call& c, Value dy) {
            return Values{Where(Below(c.Arg(0), 0), -dy, OnlyWhere(Above(c.Arg(0), 0), dy))};
          }),
      Unary("negative", "-x.", kNumbers, Opcode::kNegate).Gradient([](const Call&, Value dy) {
        return Values{-dy};
      }),
      Unary("logical_not", "The opposite.", kBools, Opcode::kNot).Flat(),
      Unary("ceil", "Rounds up.", kFloats, Opcode::kCeil).Flat(),
      Unary("floor", "Rounds down.", kFloats, Opcode::kFloor).Flat(),
      Unary("round", "Rounds to nearest, and halves to even.", kFloats, Opcode::kRound).Flat(),
      Unary("trunc", "Rounds towards 0.", kFloats, [](const Call&, X x) { return loop::Trunc(x); })
          .Flat(),
      Unary("relu", "max(x, 0). No gradient passes at 0.", kNumbers,
            [](const Call&, X x) { return Max(x, 0); })
          .Gradient(
              [](const Call& c, Value dy) { return Values{OnlyWhere(Above(c.Result(), 0), dy)}; }),
      Unary("leaky_relu", "alpha*x below 0, and x elsewhere.", kFloats,
            [](const Call& c, X x) { return Select(x < 0, x * FloatAttr(c, "alpha", x), x); })
          .Attr("alpha", 0.01)
          .Gradient([](const Call& c, Value dy) {
            return Values{Where(Above(c.Arg(0), 0), dy, dy * c.Float("alpha"))};
          }),
  };
}

Values PowerGradient(const Call& c, Value dy) {
  const Value a = c.Arg(0);
  const Value b = c.Arg(1);
  const Value zero = ScalarLike(a, 0);
  return {ExceptWhere(Equal(b, zero), dy * b * Apply("power", {a, b - 1})),
          ExceptWhere(Equal(c.Result(), zero),
                      dy * c.Result() * ExceptWhere(Equal(a, zero), Apply("log", {a})))};
}

// A tie goes to the first operand, so that a clip made of these passes the gradient at its bounds.
Values ExtremeGradient(const Call& c, Value dy) {
  const Value first =
      Apply(c.node().Is("maximum") ? "greater_equal" : "less_equal", c.node().inputs);
  return {OnlyWhere(first, dy), ExceptWhere(first, dy)};
}

std::vector<OpDef> BinaryOps() {
  return {
      Binary("add", "a + b.", kNumbers, std::plus<>()).Gradient([](const Call&, Value dy) {
        return Values{dy, dy};
      }),
      Binary("subtract", "a - b.", kNumbers, std::minus<>()).Gradient([](const Call&, Value dy) {
        return Values{dy, -dy};
      }),
      Binary("multiply", "a * b.", kNumbers, std::multiplies<>())
          .Gradient([](const Call& c, Value dy) { return Values{dy * c.Arg(1), dy * c.Arg(0)}; }),
      Binary("divide", "a / b. Integers truncate, and by 0 give 0.", kNumbers, std::divides<>())
          .Gradient([](const Call& c, Value dy) {
            const Value quotient = dy / c.Arg(1);
            return Values{quotient, -quotient * c.Result()};
          }),
      Binary("mod", "The exact remainder of a / b, with the sign of a. Integers by 0 give 0.",
             kNumbers, loop::Remainder)
          .Costly()
          .Gradient([](const Call& c, Value dy) {
            return Values{dy, dy * Apply("round", {(c.Result() - c.Arg(0)) / c.Arg(1)})};
          }),
      Binary("power", "a to the power b.", kNumbers, loop::Power).Costly().Gradient(PowerGradient),
      Binary("maximum", "The larger.", kNumbers, [](X a, X b) { return Max(a, b); })
          .Gradient(ExtremeGradient),
      Binary("minimum", "The smaller.", kNumbers, [](X a, X b) { return Min(a, b); })
          .Gradient(ExtremeGradient),
      Binary("left_shift", "a << b. A shift past the width gives 0.", kIntegers,
             [](X a, X b) { return a << b; })
          .Flat(),
      Binary("right_shift", "a >> b, which keeps the sign of a signed type.", kIntegers,
             [](X a, X b) { return a >> b; })
          .Flat(),
      Binary("bitwise_and", "a & b.", kIntegers, std::bit_and<>()).Flat().Internal(),
      Binary("bitwise_or", "a | b.", kIntegers, std::bit_or<>()).Flat().Internal(),
      Binary("bitwise_xor", "a ^ b.", kIntegers, std::bit_xor<>()).Flat().Internal(),
      Binary("logical_and", "Both.", kBools, std::bit_and<>()).Flat(),
      Binary("logical_or", "Either.", kBools, std::bit_or<>()).Flat(),
      Binary("equal", "a == b.", kAny, loop::Equal, DType::kBool).Flat(),
      Comparison("less", "a < b.", [](X a, X b) { return a < b; }),
      Comparison("less_equal", "a <= b.", [](X a, X b) { return a <= b; }),
      Comparison("greater", "a > b.", [](X a, X b) { return a > b; }),
      Comparison("greater_equal", "a >= b.", [](X a, X b) { return a >= b; }),
  };
}

OpDef AddN() {
  return Op("add_n", "The sum of any number of tensors.")
      .VariadicInput("x")
      .Pattern(Fusion::kBroadcast)
      .Expand([](const Call& c) {
        const DType dtype = CommonType(c, kNumbers);
        BroadcastInputs(c);
        Value sum = Widen(c.Arg(0));
        for (int k = 1; k < c.input_count(); ++k) sum = sum + Widen(c.Arg(k));
        return Cast(sum, dtype);
      });
}

OpDef BiasAdd() {
  return Op("bias_add", "Adds a vector along one axis.")
      .Input("x")
      .Input("bias")
      .Attr("axis", 1)
      .Pattern(Fusion::kBroadcast)
      .Expand([](const Call& c) {
        CommonType(c, kNumbers);
        return c.Arg(0) + VectorAlong(c, 1, c.Axis("axis"));
      });
}

OpDef CastOp() {
  return Op("cast", "Converts to another element type.")
      .Input("x")
      .RequiredAttr("dtype", AttrKind::kString)
      .Pattern(Fusion::kElementwise)
      .Type([](const Call& c) { return TensorType{c.Type("dtype"), c.In(0).shape}; })
      .Compute([](const Call& c, const Index& i) {
        return Cast(ComputeType(c.Out().dtype), Cast(c.Out().dtype, c.In(0)(i)));
      })
      .Gradient([](const Call& c, Value dy) { return Values{Cast(dy, c.In(0).dtype)}; });
}

OpDef BitcastOp() {
  return Op("bitcast", "The same bits as another type of their width.")
      .Input("x")
      .RequiredAttr("dtype", AttrKind::kString)
      .Internal()
      .Flat()
      .Pattern(Fusion::kElementwise)
      .Type([](const Call& c) {
        if (ByteWidth(c.Type("dtype")) != ByteWidth(c.In(0).dtype)) {
          Fail("%s and %s differ in width", c.Describe(0), c.String("dtype"));
        }
        return TensorType{c.Type("dtype"), c.In(0).shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const DType to = c.Out().dtype;
        const Expr x = Cast(c.In(0).dtype, c.In(0)(i));
        return Cast(ComputeType(to),
                    IsFloat(to) == IsFloat(x.dtype()) ? Cast(to, x) : Bitcast(to, x));
      });
}

OpDef WhereOp() {
  return Op("where", "Takes a where the condition holds, and b elsewhere.")
      .Input("condition")
      .Input("a")
      .Input("b")
      .Pattern(Fusion::kBroadcast)
      .Type([](const Call& c) {
        TypeOfInput(c, 0, kBools);
        return TensorType{CommonType(c, kAny, /*first=*/1), BroadcastInputs(c)};
      })
      .Compute([](const Call& c, const Index& i) {
        const Index parts = {c.In(0).Broadcast(i), c.In(1).Broadcast(i), c.In(2).Broadcast(i)};
        return Select(parts[0], parts[1], parts[2]);
      })
      .Gradient([](const Call& c, Value dy) {
        return Values{{}, OnlyWhere(c.Arg(0), dy), ExceptWhere(c.Arg(0), dy)};
      });
}

}  // namespace

std::vector<OpDef> ElementwiseOps() {
  return Join(Join(Join(UnaryOps(), MathOps()), BinaryOps()),
              {Gelu(), HardSigmoid(), Clip(), Prelu(), AddN(), BiasAdd(), CastOp(), BitcastOp(),
               WhereOp()});
}

}  // namespace ferry
