// Integers that stand for floats. Graphs are written with quantize and dequantize; the pass
// run_in_integers takes those apart into the internal steps here.

#include "compiler/ops/quantised.h"

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

// Adding this rounds a small float32 to a whole number, which then lies in the sum's low bits.
constexpr double kRounder = 0x1.8p23;

void RequireType(const Call& c, int input, DType dtype) {
  if (c.In(input).dtype != dtype) Fail("%s must be %s", c.Describe(input), Name(dtype));
}

DType RequireNarrow(DType dtype) {
  if (!IsInteger(dtype) || ByteWidth(dtype) > 2)
    Fail("cannot quantise to %s; use an integer of 8 or 16 bits", Name(dtype));
  return dtype;
}

// The nearest count of steps that `dtype` can hold beside `zero`, plus kRounder. NaN is the least.
Expr Rounded(const Expr& steps, const Expr& zero, DType dtype) {
  const Expr low = Cast(DType::kFloat32, LeastOf(dtype) - zero);
  const Expr high = Cast(DType::kFloat32, GreatestOf(dtype) - zero);
  const Expr raised = Select(steps > low, steps, low);
  return Select(raised < high, raised, high) + loop::Constant(DType::kFloat32, kRounder);
}

Expr Quantised(const Expr& steps, const Expr& zero, DType dtype) {
  return Cast(dtype, Bitcast(DType::kInt32, Rounded(steps, zero, dtype)) + zero);
}

Expr Centred(const Expr& x, const Expr& zero) {
  return Cast(DType::kInt32, x) - Cast(DType::kInt32, zero);
}

Op WithScaleAndZero(std::string name, std::string description) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Input("scale")
      .Input("zero")
      .Pattern(Fusion::kBroadcast);
}

Shape RequireScaleAndZero(const Call& c) {
  RequireType(c, 1, DType::kFloat32);
  TypeOfInput(c, 2, Takes::kIntegers);
  for (const int input : {1, 2}) RequireBroadcastsTo(c, input, c.In(0).shape);
  return c.In(0).shape;
}

OpDef Quantize() {
  return WithScaleAndZero("quantize",
                          "round(x / scale) + zero for float32, with halves to even, saturated to "
                          "the type of `zero`. Both broadcast to x.")
      .Flat()
      .Type([](const Call& c) {
        RequireType(c, 0, DType::kFloat32);
        const Shape shape = RequireScaleAndZero(c);
        return TensorType{RequireNarrow(c.In(2).dtype), shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const Index parts = {c.In(0)(i), c.In(1).Broadcast(i), c.In(2).Broadcast(i)};
        return Quantised(parts[0] / parts[1], Cast(DType::kInt32, parts[2]), c.Out().dtype);
      });
}

OpDef Dequantize() {
  return WithScaleAndZero("dequantize",
                          "(x - zero) * scale as float32. Both broadcast to x. A product of two of "
                          "these, from 8 bits, runs in integers.")
      .Type([](const Call& c) {
        RequireType(c, 2, TypeOfInput(c, 0, Takes::kIntegers));
        return TensorType{DType::kFloat32, RequireScaleAndZero(c)};
      })
      .Compute([](const Call& c, const Index& i) {
        const Index parts = {c.In(0)(i), c.In(1).Broadcast(i), c.In(2).Broadcast(i)};
        return Cast(DType::kFloat32, Centred(parts[0], parts[2])) * parts[1];
      })
      .Gradient([](const Call& c, Value dy) {
        return Values{{}, dy * Cast(Centre(c.Arg(0), c.Arg(2)), DType::kFloat32)};
      });
}

OpDef DequantizeBlocks() {
  return Op("dequantize_blocks",
            "(x - zero) * scale, with a float32 scale and zero for each `block` along an axis.")
      .Input("x")
      .Input("scale")
      .Input("zero")
      .RequiredAttr("axis", AttrKind::kSize)
      .RequiredAttr("block", AttrKind::kSize)
      .Internal()
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        TypeOfInput(c, 0, Takes::kIntegers);
        Shape blocks = c.In(0).shape;
        blocks[c.Axis("axis")] = CeilDiv(blocks[c.Axis("axis")], c.IntFrom("block", 1));
        for (const int input : {1, 2}) {
          RequireType(c, input, DType::kFloat32);
          RequireBroadcastsTo(c, input, blocks);
        }
        return TensorType{DType::kFloat32, c.In(0).shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const Index block = Replace(i, c.Axis("axis"), {i[c.Axis("axis")] / c.Int("block")});
        const Index parts = {c.In(0)(i), c.In(1).Broadcast(block), c.In(2).Broadcast(block)};
        return (Cast(DType::kFloat32, parts[0]) - parts[2]) * parts[1];
      });
}

// `result` checks the first input, and gives the result's type.
Op WithZero(std::string name, std::string description, DType (*result)(const Call&),
            Expr (*element)(const Call&, const Expr& x, const Expr& zero)) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Input("zero")
      .Internal()
      .Flat()
      .Pattern(Fusion::kBroadcast)
      .Type([=](const Call& c) {
        RequireType(c, 1, DType::kInt32);
        return TensorType{result(c), BroadcastInputs(c)};
      })
      .Compute([=](const Call& c, const Index& i) {
        const Expr x = c.In(0).Broadcast(i);
        return element(c, x, c.In(1).Broadcast(i));
      });
}

DType TypeOfSteps(const Call& c) {
  RequireType(c, 0, DType::kFloat32);
  return RequireNarrow(c.Type("dtype"));
}

std::vector<OpDef> StepOps() {
  using X = const Expr&;
  return {
      WithZero(
          "centre", "x - zero as int32.",
          [](const Call& c) {
            TypeOfInput(c, 0, Takes::kIntegers);
            return DType::kInt32;
          },
          [](const Call&, X x, X zero) { return Centred(x, zero); }),
      WithZero("round_steps", "round(x) + zero, saturated to `dtype`.", TypeOfSteps,
               [](const Call& c, X x, X zero) { return Quantised(x, zero, c.Out().dtype); })
          .RequiredAttr("dtype", AttrKind::kString),
      WithZero(
          "whole_steps", "centre of round_steps, which stays a float32.",
          [](const Call& c) {
            TypeOfSteps(c);
            return DType::kFloat32;
          },
          [](const Call& c, X x, X zero) {
            return Rounded(x, zero, c.Type("dtype")) - loop::Constant(x.dtype(), kRounder);
          })
          .RequiredAttr("dtype", AttrKind::kString),
  };
}

OpDef FlipSignOp() {
  return Op("flip_sign", "uint8 less 128 as int8, or int8 plus 128 as uint8.")
      .Input("x")
      .Internal()
      .Flat()
      .Pattern(Fusion::kElementwise)
      .Type([](const Call& c) {
        const DType dtype = TypeOfInput(c, 0, Takes::kIntegers);
        if (ByteWidth(dtype) != 1) Fail("%s must hold bytes", c.Describe(0));
        return TensorType{IsSigned(dtype) ? DType::kUInt8 : DType::kInt8, c.In(0).shape};
      })
      .Compute([](const Call& c, const Index& i) { return Cast(c.Out().dtype, c.In(0)(i) ^ 128); });
}

Value ZeroFor(Value x, Value zero) {
  return zero ? Cast(zero, DType::kInt32) : Number(x.graph(), 0, DType::kInt32);
}

}  // namespace

int64_t LeastOf(DType dtype) {
  return IsSigned(dtype) ? -(int64_t{1} << (8 * ByteWidth(dtype) - 1)) : 0;
}

int64_t GreatestOf(DType dtype) {
  return LeastOf(dtype) + (int64_t{1} << 8 * ByteWidth(dtype)) - 1;
}

Value Centre(Value x, Value zero) { return Apply("centre", {x, ZeroFor(x, zero)}); }

Value RoundSteps(Value steps, Value zero, DType dtype) {
  return Apply("round_steps", {steps, ZeroFor(steps, zero)}, {{"dtype", dtype}});
}

Value FlipSign(Value bytes) { return Apply("flip_sign", {bytes}); }

int FlipOffset(DType from) { return IsSigned(from) ? 128 : -128; }

std::vector<OpDef> QuantisedOps() {
  return Join(StepOps(), {Quantize(), Dequantize(), DequantizeBlocks(), FlipSignOp()});
}

}  // namespace ferry
