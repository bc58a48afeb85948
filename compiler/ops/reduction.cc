// Operators that combine the elements along some axes, which they keep with size 1.

#include "compiler/ops/reduction.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Opcode;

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

Op Reduction(std::string name, std::string description, Takes takes, Opcode combine) {
  return Reduction(std::move(name), std::move(description), takes)
      .Compute([=](const Call& c, const Index& i) {
        return ReduceOver(combine, c.In(0).shape, c.Axes("axes"), i, c.In(0));
      });
}

Values SumGradient(const Call& c, Value dy) { return {BroadcastTo(dy, c.In(0).shape)}; }

// The product of the others: no division gives that for an element that is 0.
Values ProductGradient(const Call& c, Value dy) {
  const Value x = c.Arg(0);
  const Value is_zero = Equal(x, ScalarLike(x, 0));
  const Value factors = Where(is_zero, ScalarLike(x, 1), x);
  const Value zeros = Cast(is_zero, DType::kInt32);
  const Value others = Reduce("reduce_prod", factors, c.Axes("axes")) / factors;
  const Value other_zeros = Sum(zeros, c.Axes("axes")) - zeros;
  // A single 0 among the others stays a factor, for the sake of the second derivative.
  const Value own = OnlyWhere(is_zero, x);
  const Value zero = OnlyWhere(Below(other_zeros, 2), Sum(own, c.Axes("axes")) - own);
  return {dy * Where(Above(other_zeros, 0), zero * others, others)};
}

// Ties share it evenly.
Values ExtremeGradient(const Call& c, Value dy) {
  const Value chosen = Equal(c.Arg(0), c.Result());
  return {OnlyWhere(chosen, dy / Sum(Cast(chosen, dy.dtype()), c.Axes("axes")))};
}

OpDef ReduceMean() {
  return Reduction("reduce_mean", "The mean over some axes.", Takes::kNumbers)
      .Compute([](const Call& c, const Index& i) {
        const Operand x = c.In(0);
        if (IsFloat(x.dtype)) return MeanOver(x.shape, c.Axes("axes"), i, x);
        const DType wide = IsSigned(x.dtype) ? DType::kInt64 : DType::kUInt64;
        return Cast(x.dtype, MeanOver(x.shape, c.Axes("axes"), i,
                                      [&](const Index& j) { return Cast(wide, x(j)); }));
      })
      .Gradient([](const Call& c, Value dy) {
        const Value wide = Widen(dy);
        const Value count =
            SizeValue(c.graph(), Product(Permute(c.In(0).shape, c.Axes("axes"))), wide.dtype());
        return SumGradient(c, Cast(wide / count, dy.dtype()));
      });
}

OpDef ArgExtreme(std::string name, std::string description, Opcode combine) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Attr("axis", 0)
      .Attr("last", 0)
      .Flat()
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
        const Opcode pick = c.Flag("last") ? Opcode::kMax : Opcode::kMin;
        const Expr extreme = ReduceOver(combine, x.shape, axes, i, x);
        return ReduceOver(pick, x.shape, axes, i, [&](const Index& j) {
          const Expr element = x(j);
          return Select(Equal(element, extreme) | IsNan(element), Cast(DType::kInt64, j[axes[0]]),
                        Identity(pick, DType::kInt64));
        });
      })
      .Layout(FollowAxis);
}

OpDef ExtremeMask(std::string name, std::string description, const std::string& reduction) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .RequiredAttr("axes", AttrKind::kSizes)
      .Pattern(Fusion::kReduction)
      .Flat()
      .Expand([=](const Call& c) {
        const Value x = c.Arg(0);
        return Cast(Equal(x, Reduce(reduction, x, c.Axes("axes"))), CommonType(c, Takes::kNumbers));
      });
}

}  // namespace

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

std::vector<OpDef> ReductionOps() {
  return {
      Reduction("reduce_sum", "The sum over some axes.", Takes::kNumbers, Opcode::kAdd)
          .Gradient(SumGradient),
      Reduction("reduce_prod", "The product over some axes.", Takes::kNumbers, Opcode::kMul)
          .Gradient(ProductGradient),
      Reduction("reduce_max", "The largest over some axes.", Takes::kAny, Opcode::kMax)
          .Gradient(ExtremeGradient),
      Reduction("reduce_min", "The smallest over some axes.", Takes::kAny, Opcode::kMin)
          .Gradient(ExtremeGradient),
      ReduceMean(),
      ArgExtreme("arg_max", "The first or last position of the largest on an axis.", Opcode::kMax),
      ArgExtreme("arg_min", "The first or last position of the smallest on an axis.", Opcode::kMin),
      ExtremeMask("max_mask", "1 where x is the largest over some axes, and 0 elsewhere.",
                  "reduce_max"),
      ExtremeMask("min_mask", "1 where x is the smallest over some axes, and 0 elsewhere.",
                  "reduce_min"),
  };
}

}  // namespace ferry
