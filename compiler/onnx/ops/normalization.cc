// Softmax and the normalisations.

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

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

ImportFunction Softmax(std::string_view op) {
  return [=](NodeReader& n) {
    return Apply(op, n.inputs(), {{"axis", n.Axis("axis", n.In(0).rank(), -1)}});
  };
}

// Before opset 13, it runs over all the axes from `axis` on.
ImportFunction FlatSoftmax(std::string_view op) {
  return [=](NodeReader& n) {
    const Value x = n.In(0);
    const int axis = n.Axis("axis", x.rank(), 1);
    Shape flat(x.shape().begin(), x.shape().begin() + axis);
    flat.push_back(ProductOf(x.shape(), axis, x.rank()));
    return Reshape(Apply(op, {Reshape(x, flat)}, {{"axis", axis}}), x.shape());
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

}  // namespace

OperatorRows NormalizationOperators() {
  constexpr std::string_view kBatchInputs = "X scale B mean var";
  return {
      {"BatchNormalization", 7, kBatchInputs, "epsilon momentum spatial", ImportBatchNormalization,
       3},
      {"BatchNormalization", 9, kBatchInputs, "epsilon momentum", ImportBatchNormalization, 3},
      {"BatchNormalization", 14, kBatchInputs, "epsilon momentum training_mode",
       ImportBatchNormalization, 3},
      {"InstanceNormalization", 6, "input scale B", "epsilon", ImportInstanceNormalization},
      // It came in at opset 17, but ONNX Runtime's optimiser writes it into older models too.
      {"LayerNormalization", 1, "X Scale B?", "axis epsilon @stash_type", ImportLayerNormalization,
       3},
      {"LogSoftmax", 1, "input", "axis", FlatSoftmax("log_softmax")},
      {"LogSoftmax", 13, "input", "axis", Softmax("log_softmax")},
      {"Softmax", 1, "input", "axis", FlatSoftmax("softmax")},
      {"Softmax", 13, "input", "axis", Softmax("softmax")},
  };
}

}  // namespace ferry::onnx_import
