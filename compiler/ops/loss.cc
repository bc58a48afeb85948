// Losses.

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

// The loss of each target, and its weight.
std::pair<Value, Value> WeightedLosses(const Call& c) {
  const DType dtype = TypeOfInput(c, 0, Takes::kFloats);
  TypeOfInput(c, 1, Takes::kIntegers);
  c.RequireLeastRank(0, 1);
  const Shape& shape = c.In(0).shape;
  const int axis = shape.size() == 1 ? 0 : 1;
  RequireShape(c, 1, Replace(shape, axis, {}), "to suit " + c.Describe(0));

  const Value target = Cast(c.Arg(1), DType::kInt64);
  const Value ignored = Equal(target, SizeValue(c.graph(), c.Int("ignore_index")));
  const Value classes =
      CheckIndices(ExceptWhere(ignored, target), shape[axis],
                   absl::StrFormat("an index in \"target\" is out of range for the classes of %s",
                                   c.Describe(0)));
  const Value chosen = Apply(
      "gather_elements", {c.Arg(0), Reshape(classes, Replace(shape, axis, {1}))}, {{"axis", axis}});

  Value weights = ScalarLike(Widen(chosen), 1);
  if (c.Has(2)) {
    if (c.In(2).dtype != dtype)
      Fail("%s and %s differ in type; cast one of them", c.Describe(0), c.Describe(2));
    RequireShape(c, 2, {shape[axis]}, "with a value for each class of " + c.Describe(0));
    weights = Widen(Gather(c.Arg(2), classes, 0));
  }
  return {ExceptWhere(ignored, -Widen(Reshape(chosen, target.shape())) * weights),
          ExceptWhere(ignored, weights)};
}

OpDef NllLoss() {
  return Op("nll_loss",
            "The negative log likelihood of classes `target` [N, ...] under [N, C, ...], as "
            "PyTorch's. The reduction is `mean`, `sum` or `none`.")
      .Input("log_probs")
      .Input("target")
      .OptionalInput("weight")
      .Attr("reduction", "mean")
      .Attr("ignore_index", -100)
      .Pattern(Fusion::kReduction)
      .Expand([](const Call& c) {
        const std::string& reduction = c.Choice("reduction", {"mean", "sum", "none"});
        auto [loss, weights] = WeightedLosses(c);
        if (reduction != "none") loss = SumTo(loss, {});
        return Cast(reduction == "mean" ? loss / SumTo(weights, {}) : loss, c.In(0).dtype);
      });
}

OpDef CrossEntropy(std::string name, std::string description, bool given_logarithms) {
  return Op(std::move(name), std::move(description))
      .Input(given_logarithms ? "log_probs" : "probs")
      .Input("target")
      .Pattern(Fusion::kReduction)
      .Expand([=](const Call& c) {
        const DType dtype = CommonType(c, Takes::kFloats);
        c.RequireLeastRank(0, 1);
        RequireShape(c, 1, c.In(0).shape, "to suit " + c.Describe(0));
        const Value x = Widen(c.Arg(0));
        const Value sum = SumTo(Widen(c.Arg(1)) * (given_logarithms ? x : Apply("log", {x})), {});
        return Cast(-sum / SizeValue(c.graph(), x.shape()[0], x.dtype()), dtype);
      });
}

}  // namespace

std::vector<OpDef> LossOps() {
  return {
      NllLoss(),
      CrossEntropy("cross_entropy", "-sum(target * log(probs)) / batch.",
                   /*given_logarithms=*/false),
      CrossEntropy("cross_entropy_with_logits", "-sum(target * log_probs) / batch.",
                   /*given_logarithms=*/true),
  };
}

}  // namespace ferry
