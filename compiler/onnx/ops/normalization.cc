// Softmax and the normalisations.

#include "compiler/onnx/ops/normalization.h"

#include "compiler/onnx/expand.h"

namespace ferry::onnx_import {
namespace {

double Epsilon(NodeReader& n) { return n.Float("epsilon", 1e-5F); }

// Both keep the axes, with size 1.
struct Moments {
  Value mean, variance;
};

Moments MomentsOf(Value x, const std::vector<int>& axes) {
  const Value mean = Apply("reduce_mean", {x}, {{"axes", axes}});
  const Value deviation = x - mean;
  return {mean, Apply("reduce_mean", {deviation * deviation}, {{"axes", axes}})};
}

Value StandardDeviation(NodeReader& n, Value variance) {
  return Apply("sqrt", {variance + ScalarLike(variance, Epsilon(n))});
}

using AxisFunction = std::function<Value(Value x, int axis)>;

AxisFunction Softmax(std::string_view op) {
  return [=](Value x, int axis) { return Apply(op, {x}, {{"axis", axis}}); };
}

Value Hardmax(Value x, int axis) {
  const Value first = Apply("arg_max", {x}, {{"axis", axis}});
  return Cast(Equal(first, IotaLike(first, x.shape()[axis], axis, x.rank())), x.dtype());
}

ImportFunction OnAxis(const AxisFunction& function) {
  return [=](NodeReader& n) { return function(n.In(0), n.Axis("axis", n.In(0).rank(), -1)); };
}

// Before opset 13, it runs over all the axes from `axis` on.
ImportFunction FromAxis(const AxisFunction& function) {
  return [=](NodeReader& n) {
    return OverAxesFrom(n.In(0), n.Axis("axis", n.In(0).rank(), 1), function);
  };
}

Values ImportBatchNormalization(NodeReader& n) {
  n.RequireRank(0, 1);
  const Value x = Widen(n.In(0));
  const auto parameter = [&](int input) { return Cast(n.In(input), x.dtype()); };
  const double momentum = n.Float("momentum", 0.9F);
  // Otherwise there is a parameter for each element of a sample.
  const bool per_channel = n.Flag("spatial", true);
  for (int input = 2; input <= 4; ++input) {
    if (n.In(input).rank() != n.In(1).rank()) {
      Fail("%s and %s differ in rank", n.Describe(1), n.Describe(input));
    }
  }

  Values results(1);
  Moments moments{parameter(3), parameter(4)};
  if (n.since() < 14 ? n.Wants(1) || n.Wants(2) : n.Flag("training_mode")) {
    std::vector<int> axes = AxisRange(2, per_channel ? x.rank() : 0);
    axes.insert(axes.begin(), 0);
    const Moments batch = MomentsOf(x, axes);
    moments = {Reshape(batch.mean, n.In(3).shape()), Reshape(batch.variance, n.In(4).shape())};
    const auto running = [&](int input, Value current) {
      const Value kept = parameter(input) * ScalarLike(x, momentum);
      return Cast(kept + current * ScalarLike(x, 1 - momentum), n.In(input).dtype());
    };
    results.push_back(running(3, moments.mean));
    results.push_back(running(4, moments.variance));
  }

  const Value deviation = StandardDeviation(n, moments.variance);
  Value scale = parameter(1) / deviation;
  const Value centre = moments.mean * scale;
  Value shift = parameter(2) - centre;
  if (per_channel) {
    scale = AlongChannels(scale, x);
    shift = AlongChannels(shift, x);
  }
  results[0] = Cast(x * scale + shift, n.In(0).dtype());
  return results;
}

Value ImportInstanceNormalization(NodeReader& n) {
  n.RequireRank(0, 3);
  const Value x = n.In(0);
  return Apply("layer_norm", {x, AlongChannels(n.In(1), x), AlongChannels(n.In(2), x)},
               {{"axes", AxisRange(2, x.rank())}, {"eps", Epsilon(n)}});
}

// The statistics are never computed in less than float32, whatever "stash_type" allows.
Values ImportLayerNormalization(NodeReader& n) {
  const Value x = n.In(0);
  const std::vector<int> axes = AxisRange(n.Axis("axis", x.rank(), -1), x.rank());
  const DType stash = n.Type("stash_type", DType::kFloat32);
  const Value y = Apply("layer_norm", n.inputs(), {{"axes", axes}, {"eps", Epsilon(n)}});
  if (!n.Wants(1) && !n.Wants(2)) return {y};
  const auto [mean, variance] = MomentsOf(Widen(x), axes);
  const Value deviation = StandardDeviation(n, variance);
  return {y, Cast(mean, stash), Cast(ScalarLike(deviation, 1) / deviation, stash)};
}

Values ImportRmsNormalization(NodeReader& n) {
  n.Ignore("stash_type");
  n.RequireFloats(0);
  n.RequireFitsWithin(1, n.In(0).shape());
  const Value x = Widen(n.In(0));
  const std::vector<int> axes = AxisRange(n.Axis("axis", x.rank(), -1), x.rank());
  const Value scale = 1 / StandardDeviation(n, Mean(x * x, axes));
  return {Cast(x * scale * Cast(n.In(1), x.dtype()), n.In(1).dtype()), scale};
}

// Before opset 21 there is a scale and a bias for each group, and not for each channel.
Value ImportGroupNormalization(NodeReader& n) {
  n.Ignore("stash_type");
  n.RequireRank(0, 2);
  const int64_t groups = n.Int("num_groups");
  const auto per_channel = [&](int input) {
    if (n.since() >= 21) return n.In(input);
    n.RequireShape(input, {groups});
    const Shape shape = {groups, n.In(0).shape()[1] / groups};
    return Reshape(BroadcastTo(Unsqueeze(n.In(input), 1), shape), {Product(shape)});
  };
  return Apply("group_norm", {n.In(0), per_channel(1), per_channel(2)},
               {{"groups", groups}, {"eps", Epsilon(n)}});
}

Value ImportLpNormalization(NodeReader& n) {
  const int axis = n.Axis("axis", n.In(0).rank(), -1);
  const Value norm = LpNorm(n, [&](Value powers) { return Sum(powers, {axis}); });
  return ExceptWhere(IsZero(norm), n.In(0) / norm);
}

Value ImportLrn(NodeReader& n) {
  return Apply("lrn", n.inputs(),
               {{"size", n.Int("size")},
                {"alpha", n.Float("alpha", 1e-4F)},
                {"beta", n.Float("beta", 0.75)},
                {"bias", n.Float("bias", 1)}});
}

Value MeanVarianceNormalization(NodeReader& n, Value x) {
  const auto [mean, variance] =
      MomentsOf(x, n.Has("axes") ? n.Axes("axes", x.rank()) : std::vector{0, 2, 3});
  return (x - mean) / (Sqrt(variance) + 1e-9);
}

}  // namespace

Value LpNorm(NodeReader& n, const std::function<Value(Value powers)>& sum) {
  n.RequireFloats(0);
  const auto p = static_cast<double>(n.Int("p", 2));
  if (p < 1) Fail("\"p\" must be above 0");
  const auto power = [](Value v, double exponent) {
    return Apply("power", {v, ScalarLike(v, exponent)});
  };
  const Value total = sum(power(Abs(Widen(n.In(0))), p));
  return Cast(p == 2 ? Sqrt(total) : power(total, 1 / p), n.In(0).dtype());
}

OperatorRows NormalizationOperators() {
  constexpr std::string_view kBatchInputs = "X scale B mean var";
  return {
      {"BatchNormalization", 7, kBatchInputs, "epsilon momentum spatial", ImportBatchNormalization,
       3},
      {"BatchNormalization", 9, kBatchInputs, "epsilon momentum", ImportBatchNormalization, 3},
      {"BatchNormalization", 14, kBatchInputs, "epsilon momentum training_mode",
       ImportBatchNormalization, 3},
      {"GroupNormalization", 18, "X scale bias", "epsilon num_groups", ImportGroupNormalization},
      {"GroupNormalization", 21, "X scale bias", "epsilon num_groups stash_type",
       ImportGroupNormalization},
      {"Hardmax", 1, "input", "axis", FromAxis(Hardmax)},
      {"Hardmax", 13, "input", "axis", OnAxis(Hardmax)},
      {"InstanceNormalization", 6, "input scale B", "epsilon", ImportInstanceNormalization},
      // It came in at opset 17, but ONNX Runtime's optimiser writes it into older models too.
      {"LayerNormalization", 1, "X Scale B?", "axis epsilon @stash_type", ImportLayerNormalization,
       3},
      {"LogSoftmax", 1, "input", "axis", FromAxis(Softmax("log_softmax"))},
      {"LogSoftmax", 13, "input", "axis", OnAxis(Softmax("log_softmax"))},
      {"LpNormalization", 1, "input", "axis p", ImportLpNormalization},
      {"LRN", 1, "X", "alpha beta bias size", ImportLrn},
      {"MeanVarianceNormalization", 9, "X", "axes", Formula(MeanVarianceNormalization)},
      {"RMSNormalization", 23, "X scale", "axis epsilon stash_type", ImportRmsNormalization},
      // ONNX Runtime's optimiser writes this into ONNX's own domain.
      {"SimplifiedLayerNormalization", 1, "X scale", "axis epsilon stash_type",
       ImportRmsNormalization, 2},
      {"Softmax", 1, "input", "axis", FromAxis(Softmax("softmax"))},
      {"Softmax", 13, "input", "axis", OnAxis(Softmax("softmax"))},
  };
}

}  // namespace ferry::onnx_import
