// Operators that draw random numbers.
//
// A number is a hash of its place, of the node's seed (or its name), and of the trip of each loop
// around it. So every run, on any device, draws the same.

#include <numbers>

#include "common/hash.h"
#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

Value Word(Graph& graph, int64_t value) { return SizeValue(graph, value, DType::kUInt32); }

// The finaliser of MurmurHash3, in which each bit of the input moves half of those of the output.
Value Mix(Value x) {
  const auto folded = [](Value v, int64_t shift) {
    return Apply("bitwise_xor", {v, Apply("right_shift", {v, Word(v.graph(), shift)})});
  };
  x = folded(x, 16) * Word(x.graph(), 0x85ebca6b);
  x = folded(x, 13) * Word(x.graph(), 0xc2b2ae35);
  return folded(x, 16);
}

// float32 above 0 and below 1. The streams of a node are independent.
Value Uniform(NodeReader& n, const Shape& shape, int stream = 0) {
  const std::string source =
      n.Has("seed") ? absl::StrFormat("%a", n.Number("seed")) : "node " + n.name();
  const std::string digest = Sha256(absl::StrFormat("%d %s", stream, source));
  const auto key = [&](size_t k) {
    return Word(n.graph(), std::stoll(digest.substr(8 * k, 8), nullptr, 16));
  };
  Value salt = key(0);
  for (const Value& trip : n.scope().trips())
    salt = Mix(salt + Cast(n.scope().Capture(trip), DType::kUInt32));
  const Value places = Reshape(Iota(n.graph(), Product(shape), DType::kUInt32), shape);
  const Value bits = Mix(Apply("bitwise_xor", {Mix(places + key(1)), salt}));
  return (Float32(Apply("right_shift", {bits, Word(n.graph(), 9)})) + 0.5) * 0x1p-23;
}

TensorType DrawnType(NodeReader& n) {
  const TensorType type = n.In(0) ? TensorType{n.Type("dtype", n.In(0).dtype()), n.In(0).shape()}
                                  : TensorType{n.Type("dtype", DType::kFloat32), n.Sizes("shape")};
  if (!IsFloat(type.dtype)) Fail("it must give floats, not %s", Name(type.dtype));
  return type;
}

Value ImportUniform(NodeReader& n) {
  const auto [dtype, shape] = DrawnType(n);
  const double low = n.Float("low", 0);
  return Cast(Cast(Uniform(n, shape), ComputeType(dtype)) * (n.Float("high", 1) - low) + low,
              dtype);
}

// By the transform of Box and Muller.
Value ImportNormal(NodeReader& n) {
  const auto [dtype, shape] = DrawnType(n);
  const Value radius = Sqrt(Log(Uniform(n, shape)) * -2);
  const Value normal = radius * Apply("cos", {Uniform(n, shape, 1) * (2 * std::numbers::pi)});
  return Cast(Cast(normal, ComputeType(dtype)) * n.Float("scale", 1) + n.Float("mean", 0), dtype);
}

Value ImportBernoulli(NodeReader& n) {
  n.RequireFloats(0);
  return Cast(Less(Uniform(n, n.In(0).shape()), Float32(n.In(0))),
              n.Type("dtype", n.In(0).dtype()));
}

// The class that is largest once Gumbel's noise is added has the chance that softmax gives it.
Value ImportMultinomial(NodeReader& n) {
  n.RequireRank(0, 2, 2);
  const Value scores = Unsqueeze(Float32(n.In(0)), 1);
  const Value noise = Log(-Log(Uniform(n, Replace(scores.shape(), 1, {n.Int("sample_size", 1)}))));
  return Cast(Squeeze(Apply("arg_max", {scores - noise}, {{"axis", 2}}), 2),
              n.Type("dtype", DType::kInt32));
}

Values ImportDropout(NodeReader& n) {
  n.Ignore("seed");
  const Value x = n.In(0);
  const Value training = n.Named("training_mode")
                             ? n.Scalar("training_mode", Number(n.graph(), 0, DType::kBool))
                             : Value();
  const bool has_ratio =
      n.Has("ratio") && (!n.Named("ratio") || n.known().IsConstant(n.Named("ratio")));
  const bool is_idle =
      (has_ratio && n.Float("ratio") == 0) || !training || n.scope().KnownSize(training) == Size(0);
  if (is_idle) {
    if (!n.Wants(1)) return {x};
    return {
        x, BroadcastTo(Number(n.graph(), 1, n.since() < 10 ? x.dtype() : DType::kBool), x.shape())};
  }
  const Value given = n.Has("ratio") ? Float32(n.Scalar("ratio", n.Named("ratio")))
                                     : Number(n.graph(), 0.5, DType::kFloat32);
  const Value ratio = OnlyWhere(training, given);
  const Value kept = AtMost(ratio, Uniform(n, x.shape()));
  return {OnlyWhere(kept, Cast(Widen(x) / Cast(1 - ratio, ComputeType(x.dtype())), x.dtype())),
          kept};
}

}  // namespace

OperatorRows RandomOperators() {
  return {
      {"Bernoulli", 15, "input", "@dtype seed", ImportBernoulli},
      {"Dropout", 7, "data", "ratio", ImportDropout, 2},
      {"Dropout", 10, "data", "ratio", ImportDropout, 2},
      {"Dropout", 12, "data $ratio? $training_mode?", "seed", ImportDropout, 2},
      {"Multinomial", 7, "input", "@dtype sample_size seed", ImportMultinomial},
      {"RandomNormal", 1, "", "@dtype mean scale seed shape", ImportNormal},
      {"RandomNormalLike", 1, "^input", "@dtype mean scale seed", ImportNormal},
      {"RandomUniform", 1, "", "@dtype high low seed shape", ImportUniform},
      {"RandomUniformLike", 1, "^input", "@dtype high low seed", ImportUniform},
  };
}

}  // namespace ferry::onnx_import
