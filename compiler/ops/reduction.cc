// Operators that combine the elements along some axes: reductions, which keep those axes with size
// 1, and normalisations, which keep the whole shape.

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Opcode;
using Term = std::function<Expr(const Index&)>;

// Joins `term` over the sorted `axes` of `shape`, holding the other axes at `i`. Adjacent axes
// share one loop.
Expr ReduceOver(Opcode combine, const Shape& shape, std::span<const int> axes, Index i,
                const Term& term) {
  if (axes.empty()) return term(i);
  size_t run = 1;
  while (run < axes.size() && axes[run] == axes[run - 1] + 1) ++run;
  const Shape part(shape.begin() + axes[0], shape.begin() + axes[run - 1] + 1);
  return Reduce(combine, Product(part), [&](const Expr& k) {
    std::ranges::copy(Unflatten(k, part), i.begin() + axes[0]);
    return ReduceOver(combine, shape, axes.subspan(run), i, term);
  });
}

Expr MeanOver(const Shape& shape, const std::vector<int>& axes, const Index& i, const Term& term) {
  return ReduceOver(Opcode::kAdd, shape, axes, i, term) / Product(Permute(shape, axes));
}

Op Reduction(std::string name, std::string description, Takes takes) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .RequiredAttr("axes", AttrKind::kSizes)
      .Pattern(Fusion::kReduction)
      .Type([=](const Call& c) {
        Shape shape = c.In(0).shape;
        for (const int axis : c.Axes("axes")) shape[axis] = 1;
        return TensorType{CommonType(c, takes), shape};
      })
      .Layout(FollowAxes);
}

OpDef Reduction(std::string name, std::string description, Takes takes, Opcode combine) {
  return Reduction(std::move(name), std::move(description), takes)
      .Compute([=](const Call& c, const Index& i) {
        return ReduceOver(combine, c.In(0).shape, c.Axes("axes"), i, c.In(0));
      });
}

OpDef ReduceMean() {
  return Reduction("reduce_mean", "The mean over some axes.", Takes::kNumbers)
      .Compute([](const Call& c, const Index& i) {
        const Operand x = c.In(0);
        if (IsFloat(x.dtype)) return MeanOver(x.shape, c.Axes("axes"), i, x);
        const DType wide = IsSigned(x.dtype) ? DType::kInt64 : DType::kUInt64;
        return Cast(x.dtype, MeanOver(x.shape, c.Axes("axes"), i,
                                      [&](const Index& j) { return Cast(wide, x(j)); }));
      });
}

OpDef ArgExtreme(std::string name, std::string description, Opcode combine) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Attr("axis", 0)
      .Attr("last", 0)
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        CommonType(c, Takes::kNumbers);
        Shape shape = c.In(0).shape;
        const Size extent = std::exchange(shape[c.Axis("axis")], 1);
        c.RequireAtMost(Min(Product(shape), 1), extent, "%s is empty on axis %d", c.Describe(0),
                        c.Axis("axis"));
        return TensorType{DType::kInt64, shape};
      })
      .Compute([=](const Call& c, const Index& i) {
        const Operand x = c.In(0);
        const std::vector<int> axes = {c.Axis("axis")};
        const Opcode pick = c.Int("last") != 0 ? Opcode::kMax : Opcode::kMin;
        const Expr extreme = ReduceOver(combine, x.shape, axes, i, x);
        return ReduceOver(pick, x.shape, axes, i, [&](const Index& j) {
          const Expr element = x(j);
          return Select(Equal(element, extreme) | IsNan(element), Cast(DType::kInt64, j[axes[0]]),
                        Identity(pick, DType::kInt64));
        });
      })
      .Layout(FollowAxis);
}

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
      .Layout(FollowAxis);
}

OpDef LayerNorm() {
  return Op("layer_norm", "Gives x mean 0 and variance 1 over some axes, then scales and shifts.")
      .Input("x")
      .OptionalInput("gamma")
      .OptionalInput("beta")
      .Attr("axes", Shape{-1})
      .Attr("eps", 1e-5)
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        c.Axes("axes");
        for (const int input : {1, 2}) {
          if (c.Has(input)) RequireBroadcastsTo(c, input, c.In(0).shape);
        }
        return TensorType{CommonType(c, Takes::kFloats), c.In(0).shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const Operand x = c.In(0);
        // Two passes stay accurate when the mean is large beside the spread.
        const Expr mean = MeanOver(x.shape, c.Axes("axes"), i, x);
        const Expr variance = MeanOver(x.shape, c.Axes("axes"), i, [&](const Index& j) {
          const Expr deviation = x(j) - mean;
          return deviation * deviation;
        });
        const Expr scale = 1 / Sqrt(variance + loop::Constant(mean.dtype(), c.Float("eps")));
        Expr y = (x(i) - mean) * scale;
        if (c.Has(1)) y = y * c.In(1).Broadcast(i);
        return c.Has(2) ? y + c.In(2).Broadcast(i) : y;
      })
      .Layout(FollowAxes);
}

}  // namespace

std::vector<OpDef> ReductionOps() {
  return {
      Reduction("reduce_sum", "The sum over some axes.", Takes::kNumbers, Opcode::kAdd),
      Reduction("reduce_prod", "The product over some axes.", Takes::kNumbers, Opcode::kMul),
      Reduction("reduce_max", "The largest over some axes.", Takes::kAny, Opcode::kMax),
      Reduction("reduce_min", "The smallest over some axes.", Takes::kAny, Opcode::kMin),
      ReduceMean(),
      ArgExtreme("arg_max", "The first or last position of the largest on an axis.", Opcode::kMax),
      ArgExtreme("arg_min", "The first or last position of the smallest on an axis.", Opcode::kMin),
      Softmax("softmax", "exp(x), scaled to sum to 1 along an axis.", /*logarithm=*/false),
      Softmax("log_softmax", "The logarithm of softmax.", /*logarithm=*/true),
      LayerNorm(),
  };
}

}  // namespace ferry
