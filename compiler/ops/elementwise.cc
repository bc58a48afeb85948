// Operators that compute each element from the elements at the same place, or from nothing.

#include <cmath>
#include <numbers>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Constant;
using loop::Opcode;

using UnaryFunction = std::function<Expr(const Call&, const Expr&)>;
using BinaryFunction = std::function<Expr(const Expr&, const Expr&)>;

Op Unary(std::string name, std::string description, Takes takes, const UnaryFunction& function) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Pattern(Fusion::kElementwise)
      .Type([=](const Call& c) { return TensorType{CommonType(c, takes), c.In(0).shape}; })
      .Compute([=](const Call& c, const Index& i) { return function(c, c.In(0)(i)); });
}

Op Unary(std::string name, std::string description, Takes takes, Opcode opcode) {
  return Unary(std::move(name), std::move(description), takes,
               [=](const Call&, const Expr& x) { return Apply(opcode, {x}); });
}

Op Binary(std::string name, std::string description, Takes takes, const BinaryFunction& function,
          std::optional<DType> result = std::nullopt) {
  return Op(std::move(name), std::move(description))
      .Input("a")
      .Input("b")
      .Pattern(Fusion::kBroadcast)
      .Type([=](const Call& c) {
        return TensorType{result.value_or(CommonType(c, takes)),
                          BroadcastShapes(c, c.In(0).shape, c.In(1).shape)};
      })
      .Compute([=](const Call& c, const Index& i) {
        const Expr a = c.In(0).Broadcast(i);
        return function(a, c.In(1).Broadcast(i));
      });
}

Op Comparison(std::string name, std::string description, const BinaryFunction& function) {
  return Binary(std::move(name), std::move(description), Takes::kNumbers, function, DType::kBool);
}

Expr Number(const Call& c, std::string_view attr, const Expr& like) {
  return Constant(like.dtype(), c.Float(attr));
}

// By squaring. A negative exponent gives the truncated reciprocal.
Expr IntegerPower(const Expr& base, const Expr& exponent) {
  Expr result = loop::IntConstant(base.dtype(), 1);
  Expr square = base;
  for (int bit = 0; bit < 8 * ByteWidth(base.dtype()); ++bit) {
    result = Select(Equal((exponent >> bit) & 1, 0), result, result * square);
    square = square * square;
  }
  return IsSigned(base.dtype()) ? Select((exponent < 0) & !Equal(Abs(base), 1), 0, result) : result;
}

Expr Power(const Expr& base, const Expr& exponent) {
  if (!IsFloat(base.dtype())) return IntegerPower(base, exponent);
  return Apply(Opcode::kPow, {base, exponent});
}

Expr Gelu(const Call& c, const Expr& x) {
  const auto number = [&](double value) { return Constant(x.dtype(), value); };
  if (c.Int("tanh") == 0) {
    const Expr half = x * number(0.5);
    return MulAdd(half, Apply(Opcode::kErf, {x * number(std::numbers::sqrt2 / 2)}), half);
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  const double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * Apply(Opcode::kSigmoid, {x * MulAdd(x * x, number(0.044715 * scale), number(scale))});
}

OpDef Cast() {
  return Op("cast", "Converts to another element type.")
      .Input("x")
      .RequiredAttr("dtype", AttrKind::kString)
      .Pattern(Fusion::kElementwise)
      .Type([](const Call& c) { return TensorType{c.Type("dtype"), c.In(0).shape}; })
      .Compute([](const Call& c, const Index& i) {
        return loop::Cast(ComputeType(c.Out().dtype), loop::Cast(c.Out().dtype, c.In(0)(i)));
      });
}

OpDef Where() {
  return Op("where", "Takes a where the condition holds, and b elsewhere.")
      .Input("condition")
      .Input("a")
      .Input("b")
      .Pattern(Fusion::kBroadcast)
      .Type([](const Call& c) {
        if (c.In(0).dtype != DType::kBool) Fail("%s must hold bools", c.Describe(0));
        const Shape sides = BroadcastShapes(c, c.In(1).shape, c.In(2).shape);
        return TensorType{CommonType(c, Takes::kAny, /*first=*/1),
                          BroadcastShapes(c, sides, c.In(0).shape)};
      })
      .Compute([](const Call& c, const Index& i) {
        const Index parts = {c.In(0).Broadcast(i), c.In(1).Broadcast(i), c.In(2).Broadcast(i)};
        return Select(parts[0], parts[1], parts[2]);
      });
}

void RequireNoNegativeSize(const Call& c, const Shape& shape) {
  for (const Size& size : shape) {
    c.RequireAtMost(0, size, "the shape %s has a negative size", ToString(shape));
  }
}

OpDef BroadcastTo() {
  return Op("broadcast_to", "Repeats x along new axes and axes of size 1.")
      .Input("x")
      .RequiredAttr("shape", AttrKind::kSizes)
      .Pattern(Fusion::kBroadcast)
      .Type([](const Call& c) {
        RequireNoNegativeSize(c, c.Sizes("shape"));
        RequireBroadcastsTo(c, 0, c.Sizes("shape"));
        return TensorType{c.In(0).dtype, c.Sizes("shape")};
      })
      .Compute([](const Call& c, const Index& i) { return c.In(0).Broadcast(i); })
      .Layout([](const Call& c, const Permutation& order) {
        return Attrs{{"shape", Permute(c.Sizes("shape"), order)}};
      });
}

OpDef Iota() {
  return Op("iota", "The int64 vector 0, 1, 2... of a given length.")
      .RequiredAttr("count", AttrKind::kSize)
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        RequireNoNegativeSize(c, {c.SizeOf("count")});
        return TensorType{DType::kInt64, {c.SizeOf("count")}};
      })
      .Compute([](const Call&, const Index& i) { return loop::Cast(DType::kInt64, i[0]); });
}

OpDef Sizes() {
  return Op("sizes", "An int64 vector that holds size expressions.")
      .RequiredAttr("values", AttrKind::kSizes)
      .Pattern(Fusion::kInjective)
      .Type(
          [](const Call& c) { return TensorType{DType::kInt64, {std::ssize(c.Sizes("values"))}}; })
      .Compute([](const Call& c, const Index& i) {
        Expr result = loop::IntConstant(DType::kInt64, 0);
        for (int k = 0; const Size& value : c.Sizes("values")) {
          result = Select(Equal(i[0], k++), loop::Cast(DType::kInt64, value), result);
        }
        return result;
      });
}

}  // namespace

std::vector<OpDef> ElementwiseOps() {
  using X = const Expr&;
  using enum Takes;
  return {
      Unary("copy", "x itself.", kAny, [](const Call&, X x) { return x; }),
      Unary("abs", "The absolute value.", kNumbers, Opcode::kAbs),
      Unary("negative", "-x.", kNumbers, Opcode::kNegate),
      Unary("logical_not", "The opposite.", kBools, Opcode::kNot),
      Unary("ceil", "Rounds up.", kFloats, Opcode::kCeil),
      Unary("floor", "Rounds down.", kFloats, Opcode::kFloor),
      Unary("round", "Rounds to nearest, and halves to even.", kFloats, Opcode::kRound),
      Unary("sqrt", "The square root.", kFloats, Opcode::kSqrt).Costly(),
      Unary("exp", "e to the power x.", kFloats, Opcode::kExp).Costly(),
      Unary("log", "The natural logarithm.", kFloats, Opcode::kLog).Costly(),
      Unary("sin", "The sine.", kFloats, Opcode::kSin).Costly(),
      Unary("cos", "The cosine.", kFloats, Opcode::kCos).Costly(),
      Unary("tanh", "The hyperbolic tangent.", kFloats, Opcode::kTanh).Costly(),
      Unary("erf", "The error function.", kFloats, Opcode::kErf).Costly(),
      Unary("sigmoid", "1 / (1 + exp(-x)).", kFloats, Opcode::kSigmoid).Costly(),
      Unary("gelu", "x times the normal distribution function, or its form with tanh.", kFloats,
            Gelu)
          .Attr("tanh", 0)
          .Costly(),
      Unary("relu", "max(x, 0).", kNumbers, [](const Call&, X x) { return Max(x, 0); }),
      Unary("leaky_relu", "alpha*x below 0, and x elsewhere.", kFloats,
            [](const Call& c, X x) { return Select(x < 0, x * Number(c, "alpha", x), x); })
          .Attr("alpha", 0.01),
      Unary("hard_sigmoid", "alpha*x + beta, held between 0 and 1.", kFloats,
            [](const Call& c, X x) {
              return Clamp(MulAdd(x, Number(c, "alpha", x), Number(c, "beta", x)), 0, 1);
            })
          .Attr("alpha", 0.2)
          .Attr("beta", 0.5),
      Binary("add", "a + b.", kNumbers, std::plus<>()),
      Binary("subtract", "a - b.", kNumbers, std::minus<>()),
      Binary("multiply", "a * b.", kNumbers, std::multiplies<>()),
      Binary("divide", "a / b.", kNumbers, std::divides<>()),
      Binary("power", "a to the power b.", kNumbers, Power).Costly(),
      Binary("maximum", "The larger.", kNumbers, [](X a, X b) { return Max(a, b); }),
      Binary("minimum", "The smaller.", kNumbers, [](X a, X b) { return Min(a, b); }),
      Binary("logical_and", "Both.", kBools, std::bit_and<>()),
      Binary("logical_or", "Either.", kBools, std::bit_or<>()),
      Binary("equal", "a == b.", kAny, loop::Equal, DType::kBool),
      Comparison("less", "a < b.", [](X a, X b) { return a < b; }),
      Comparison("less_equal", "a <= b.", [](X a, X b) { return a <= b; }),
      Comparison("greater", "a > b.", [](X a, X b) { return a > b; }),
      Comparison("greater_equal", "a >= b.", [](X a, X b) { return a >= b; }),
      Cast(),
      Where(),
      BroadcastTo(),
      Iota(),
      Sizes(),
  };
}

}  // namespace ferry
