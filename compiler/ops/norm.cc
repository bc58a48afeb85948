// Softmax and the normalisations.

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/reduction.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Opcode;

constexpr double kDefaultEps = 1e-5;

OpDef Softmax(std::string name, std::string description, bool logarithm) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Attr("axis", -1)
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        c.Axis("axis");
        return TensorType{CommonType(c, Takes::kFloats), c.In(0).shape};
      })
      .Compute([=](const Call& c, const Index& i) {
        const Operand x = c.In(0);
        const std::vector<int> axes = {c.Axis("axis")};
        const Expr largest = ReduceOver(Opcode::kMax, x.shape, axes, i, x);
        const Expr sum = ReduceOver(Opcode::kAdd, x.shape, axes, i,
                                    [&](const Index& j) { return Exp(x(j) - largest); });
        return logarithm ? x(i) - largest - Log(sum) : Exp(x(i) - largest) * (1 / sum);
      })
      .Layout(FollowAxis)
      .Gradient([=](const Call& c, Value dy) -> Values {
        const Value y = c.Result();
        if (logarithm) return {dy - Apply("exp", {y}) * Sum(dy, {c.Axis("axis")})};
        return {y * (dy - Sum(dy * y, {c.Axis("axis")}))};
      });
}

// Whether gamma or beta has just the normalised axes, and broadcasting would not line it up with
// them.
bool NeedsLiningUp(const Call& c, int input) {
  const std::vector<int> axes = c.Axes("axes");
  return c.Has(input) && c.In(input).rank() == std::ssize(axes) &&
         axes != AxisRange(c.In(0).rank() - c.In(input).rank(), c.In(0).rank());
}

// Gamma or beta, shaped to broadcast.
Value Parameter(const Call& c, int input) {
  if (!NeedsLiningUp(c, input)) {
    if (c.Has(input)) RequireBroadcastsTo(c, input, c.In(0).shape);
    return c.Arg(input);
  }
  const std::vector<int> axes = c.Axes("axes");
  RequireShape(c, input, Permute(c.In(0).shape, axes), "the normalised axes of " + c.Describe(0));
  Shape shape(c.In(0).rank(), 1);
  for (size_t k = 0; k < axes.size(); ++k) shape[axes[k]] = c.In(input).shape[k];
  return Reshape(c.Arg(input), shape);
}

Value InverseRootMeanSquare(const Call& c, Value x) {
  return 1 / Apply("sqrt", {Mean(x * x, c.Axes("axes")) + c.Float("eps")});
}

Values LayerNormGradient(const Call& c, Value narrow_dy) {
  const std::vector<int> axes = c.Axes("axes");
  const Value x = Widen(c.Arg(0));
  const Value dy = Widen(narrow_dy);
  const Value rough = x - Mean(x, axes);
  const Value deviation = rough - Mean(rough, axes);
  const Value scale = InverseRootMeanSquare(c, deviation);
  const Value normal = deviation * scale;
  const Value dnormal = c.Has(1) ? dy * Widen(c.Arg(1)) : dy;
  const Value dx = scale * (dnormal - Mean(dnormal, axes) - normal * Mean(dnormal * normal, axes));
  return {Cast(dx, narrow_dy.dtype()), Cast(dy * normal, narrow_dy.dtype()), narrow_dy};
}

OpDef LayerNorm() {
  return Op("layer_norm",
            "Gives x mean 0 and variance 1 over some axes, then scales and shifts. gamma and beta "
            "have just those axes, or else broadcast to x.")
      .Input("x")
      .OptionalInput("gamma")
      .OptionalInput("beta")
      .Attr("axes", Shape{-1})
      .Attr("eps", kDefaultEps)
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        c.Axes("axes");
        for (const int input : {1, 2}) {
          if (c.Has(input)) RequireBroadcastsTo(c, input, c.In(0).shape);
        }
        return TensorType{CommonType(c, Takes::kFloats), c.In(0).shape};
      })
      .Compute([](const Call& c, const Index& i) {
        // Two passes, on distances from the first element, stay accurate when the mean is large
        // beside the spread.
        Index first = i;
        for (const int axis : c.Axes("axes")) first[axis] = 0;
        const Expr origin = c.In(0)(first);
        const auto x = [&](const Index& j) { return c.In(0)(j) - origin; };
        const Expr mean = MeanOver(c.In(0).shape, c.Axes("axes"), i, x);
        const Expr variance = MeanOver(c.In(0).shape, c.Axes("axes"), i, [&](const Index& j) {
          const Expr deviation = x(j) - mean;
          return deviation * deviation;
        });
        const Expr scale = 1 / Sqrt(variance + loop::Constant(mean.dtype(), c.Float("eps")));
        Expr y = (x(i) - mean) * scale;
        if (c.Has(1)) y = y * c.In(1).Broadcast(i);
        return c.Has(2) ? y + c.In(2).Broadcast(i) : y;
      })
      .Legalize([](const Call& c) { return NeedsLiningUp(c, 1) || NeedsLiningUp(c, 2); },
                [](const Call& c) {
                  return Apply("layer_norm", {c.Arg(0), Parameter(c, 1), Parameter(c, 2)},
                               c.node().attrs);
                })
      .Layout(FollowAxes)
      .Gradient(LayerNormGradient);
}

OpDef RmsNorm() {
  return Op("rms_norm",
            "x / sqrt(mean(x^2) + eps) over some axes, times gamma, as layer_norm takes it.")
      .Input("x")
      .OptionalInput("gamma")
      .Attr("axes", Shape{-1})
      .Attr("eps", kDefaultEps)
      .Pattern(Fusion::kReduction)
      .Expand([](const Call& c) {
        const DType dtype = CommonType(c, Takes::kFloats);
        const Value x = Widen(c.Arg(0));
        const Value y = x * InverseRootMeanSquare(c, x);
        return Cast(c.Has(1) ? y * Widen(Parameter(c, 1)) : y, dtype);
      });
}

OpDef L2Normalize() {
  return Op("l2_normalize", "x / sqrt(max(sum(x^2), eps)) over some axes.")
      .Input("x")
      .Attr("axes", Shape{-1})
      .Attr("eps", 1e-12)
      .Pattern(Fusion::kReduction)
      .Expand([](const Call& c) {
        const DType dtype = CommonType(c, Takes::kFloats);
        const Value x = Widen(c.Arg(0));
        const Value sum =
            Apply("maximum", {Sum(x * x, c.Axes("axes")), ScalarLike(x, c.Float("eps"))});
        return Cast(x / Apply("sqrt", {sum}), dtype);
      });
}

// `y` times input 1 and plus input 2, where those are given, channel by channel.
Value ScaleAndShift(const Call& c, Value y) {
  if (c.Has(1)) y = y * PerChannel(c, 1, y);
  return c.Has(2) ? y + PerChannel(c, 2, y) : y;
}

OpDef ScaleShift() {
  return Op("scale_shift", "x*scale + shift, with a value of each for each channel.")
      .Input("x")
      .Input("scale")
      .Input("shift")
      .Attr("layout", "")
      .Pattern(Fusion::kBroadcast)
      .Expand([](const Call& c) {
        CommonType(c, Takes::kNumbers);
        return InChannelsFirst(c, DataLayout(c, 0), [&](Value x) { return ScaleAndShift(c, x); });
      });
}

Op ChannelNorm(std::string name, std::string description, int least_spatial,
               Value (*normalise)(const Call&, Value x)) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .OptionalInput("gamma")
      .OptionalInput("beta")
      .Attr("eps", kDefaultEps)
      .Attr("layout", "")
      .Pattern(Fusion::kReduction)
      .Expand([=](const Call& c) {
        CommonType(c, Takes::kFloats);
        return InChannelsFirst(c, DataLayout(c, least_spatial),
                               [&](Value x) { return ScaleAndShift(c, normalise(c, x)); });
      });
}

Value NormaliseInstances(const Call& c, Value x) {
  return Apply("layer_norm", {x}, {{"axes", AxisRange(2, x.rank())}, {"eps", c.Float("eps")}});
}

Value NormaliseGroups(const Call& c, Value x) {
  const int64_t groups = c.IntFrom("groups", 1);
  const Size& channels = x.shape()[1];
  c.RequireEqual(channels % groups, 0,
                 "\"groups\" is %d, which does not divide the %s channels of %s", groups,
                 ToString(channels), c.Describe(0));
  return Reshape(
      NormaliseInstances(c, Reshape(x, Replace(x.shape(), 1, {groups, channels / groups}))),
      x.shape());
}

Value WindowSum(Value x, int axis, int64_t before, int64_t after) {
  return Apply("window_sum", {x}, {{"axis", axis}, {"before", before}, {"after", after}});
}

OpDef WindowSumOp() {
  return Op("window_sum", "The sum of each element and its neighbours along an axis.")
      .Input("x")
      .RequiredAttr("axis", AttrKind::kSize)
      .RequiredAttr("before", AttrKind::kSize)
      .RequiredAttr("after", AttrKind::kSize)
      .Internal()
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        c.Axis("axis");
        c.IntFrom("before", 0);
        c.IntFrom("after", 0);
        return TensorType{CommonType(c, Takes::kNumbers), c.In(0).shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const int axis = c.Axis("axis");
        return Reduce(Opcode::kAdd, c.Int("before") + 1 + c.Int("after"), [&](const Expr& k) {
          const Expr at = i[axis] + k - c.Int("before");
          return IfThenElse((at >= 0) & (at < c.In(0).shape[axis]), c.In(0)(Replace(i, axis, {at})),
                            0);
        });
      })
      .Layout(FollowAxis)
      .Gradient([](const Call& c, Value dy) {
        return Values{WindowSum(dy, c.Axis("axis"), c.Int("after"), c.Int("before"))};
      });
}

OpDef Lrn() {
  return Op("lrn",
            "x / (bias + alpha/size * sum(x^2))^beta, over ONNX's window of `size` along an axis.")
      .Input("x")
      .RequiredAttr("size", AttrKind::kSize)
      .Attr("axis", 1)
      .Attr("alpha", 1e-4)
      .Attr("beta", 0.75)
      .Attr("bias", 1.0)
      .Pattern(Fusion::kReduction)
      .Expand([](const Call& c) {
        const DType dtype = CommonType(c, Takes::kFloats);
        const int64_t size = c.IntFrom("size", 1);
        const Value x = Widen(c.Arg(0));
        const Value sum = WindowSum(x * x, c.Axis("axis"), (size - 1) / 2, size / 2);
        const Value base = sum * (c.Float("alpha") / static_cast<double>(size)) + c.Float("bias");
        return Cast(x * Apply("power", {base, ScalarLike(x, -c.Float("beta"))}), dtype);
      });
}

}  // namespace

std::vector<OpDef> NormOps() {
  return {
      Softmax("softmax", "exp(x), scaled to sum to 1 along an axis.", /*logarithm=*/false),
      Softmax("log_softmax", "The logarithm of softmax.", /*logarithm=*/true),
      LayerNorm(),
      RmsNorm(),
      L2Normalize(),
      ScaleShift(),
      ChannelNorm(
          "group_norm",
          "Normalises each group of channels of each sample, then scales and shifts each channel.",
          0, NormaliseGroups)
          .Attr("groups", 1)
          .AttrsFirst({"groups"}),
      ChannelNorm("instance_norm",
                  "Normalises each channel of each sample, then scales and shifts it.", 1,
                  NormaliseInstances),
      WindowSumOp(),
      Lrn(),
  };
}

}  // namespace ferry
