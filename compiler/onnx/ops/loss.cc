// Losses over classes.

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/ops/indexing.h"

namespace ferry::onnx_import {
namespace {

// `scores` are the logarithms of the chances, as [N, C, ...].
Value NegativeLikelihood(NodeReader& n, Value scores) {
  const Size& classes = scores.shape()[1];
  n.RequireShape(1, Replace(scores.shape(), 1, {}));
  n.RequireShape(2, {classes});
  Value target = n.In(1);
  const Value counts = n.Has("ignore_index")
                           ? Differ(Int64(target), SizeValue(n.graph(), n.Int("ignore_index")))
                           : BroadcastTo(Number(n.graph(), 1, DType::kBool), target.shape());
  target = CheckIndices(OnlyWhere(counts, target), classes,
                        "a target is out of range for the classes of " + n.Describe(0));
  const Value weights =
      OnlyWhere(counts, n.In(2) ? Gather(Widen(n.In(2)), target, 0) : ScalarLike(scores, 1));
  const Value chosen =
      Squeeze(Apply("gather_elements", {scores, Unsqueeze(target, 1)}, {{"axis", 1}}), 1);
  const Value losses = OnlyWhere(counts, -chosen * weights);

  const std::string reduction = n.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  return reduction == "sum" ? SumTo(losses, {}) : SumTo(losses, {}) / SumTo(weights, {});
}

Value Likelihood(NodeReader& n, Value scores) {
  n.RequireRank(0, 2);
  return NegativeLikelihood(n, scores);
}

Values ImportCrossEntropy(NodeReader& n) {
  n.RequireRank(0, 2);
  const Value scores = Apply("log_softmax", {Widen(n.In(0))}, {{"axis", 1}});
  return {Cast(NegativeLikelihood(n, scores), n.In(0).dtype()), Cast(scores, n.In(0).dtype())};
}

}  // namespace

OperatorRows LossOperators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, "input target weight?", "ignore_index reduction",
       Formula(Likelihood)},
      {"SoftmaxCrossEntropyLoss", 12, "scores labels weights?", "ignore_index reduction",
       ImportCrossEntropy, 2},
  };
}

}  // namespace ferry::onnx_import
