// Operators that make a tensor from attributes and sizes.

#include <algorithm>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// A second of these attributes is left unread, and so is refused.
Tensor ConstantTensor(NodeReader& n) {
  if (n.Has("sparse_value")) return n.TensorOf("sparse_value");
  if (n.Has("value_int")) return Tensor::FromInts(DType::kInt64, {}, {n.Int("value_int")});
  if (n.Has("value_float")) {
    return Tensor::FromDoubles(DType::kFloat32, {}, {n.Float("value_float")});
  }
  if (n.Has("value_ints")) {
    const std::vector<int64_t> values = n.Ints("value_ints");
    return Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values);
  }
  if (n.Has("value_floats")) {
    const std::vector<double> values = n.Floats("value_floats");
    return Tensor::FromDoubles(DType::kFloat32, {std::ssize(values)}, values);
  }
  return n.TensorOf("value");
}

Value ImportConstant(NodeReader& n) { return n.graph().AddConstant(ConstantTensor(n)); }

Value ImportConstantOfShape(NodeReader& n) {
  const Tensor value =
      n.Has("value") ? n.TensorOf("value") : Tensor::FromDoubles(DType::kFloat32, {}, {0});
  if (value.elements() != 1) Fail("\"value\" must be one value, but has %d", value.elements());
  return BroadcastTo(n.graph().AddConstant(value.Reshaped({})), n.Sizes("shape"));
}

Value ImportShape(NodeReader& n) {
  const Shape& shape = n.In(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) {
    return shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto first = place(n.Int("start", 0));
  const Shape part(first, std::max(first, place(n.Int("end", rank))));
  return n.graph().Add("sizes", {}, {{"values", part}});
}

Value ImportSize(NodeReader& n) { return SizeValue(n.graph(), Product(n.In(0).shape())); }

Size RangeLength(NodeReader& n) {
  const auto argument = [&](std::string_view name) { return n.Scalar(name, n.In(0)); };
  const std::optional<Tensor> step = n.known().Constant(argument("delta"));
  if (step && step->DoubleAt(0) == 0) Fail("\"delta\" is 0");
  if (IsFloat(n.In(0).dtype())) {
    // A device may lack float64.
    const DType wide = step && n.known().IsConstant(n.In(0)) && n.known().IsConstant(n.In(1))
                           ? DType::kFloat64
                           : ComputeType(n.In(0).dtype());
    const Value span = Cast(argument("limit"), wide) - Cast(argument("start"), wide);
    return n.scope().SizeFrom(Int64(AtLeast(Ceil(span / Cast(argument("delta"), wide)), 0)));
  }
  const std::optional<Size> start = n.scope().KnownSize(argument("start"));
  const std::optional<Size> limit = n.scope().KnownSize(argument("limit"));
  if (step && start && limit) {
    const Size delta = step->IntAt(0);
    const Size span = *limit - *start;
    return AtLeastZero(n.scope(),
                       delta.offset() > 0 ? CeilDiv(span, delta) : CeilDiv(-span, -delta));
  }
  const Value first = Int64(argument("start"));
  return n.scope().SizeFrom(
      StepsWithin(Int64(argument("limit")) - first, Int64(argument("delta"))));
}

Value ImportRange(NodeReader& n) {
  const DType dtype = n.In(0).dtype();
  const DType stash = n.Type("stash_type", DType::kFloat32);
  const DType wide = dtype == DType::kFloat16 ? stash : dtype;
  const auto argument = [&](std::string_view name) { return Cast(n.Scalar(name, n.In(0)), wide); };
  const auto is = [&](std::string_view name, double number) {
    return n.known().IsConstant(n.Named(name)) && n.Float(name) == number;
  };
  Value range = Iota(n.graph(), RangeLength(n), wide);
  if (!is("delta", 1)) range = range * argument("delta");
  if (!is("start", 0)) range = range + argument("start");
  return Cast(range, dtype);
}

Value ImportEyeLike(NodeReader& n) {
  n.RequireRank(0, 2, 2);
  const Value columns = Iota(n.graph(), n.In(0).shape()[1]);
  const Value diagonals = columns - IotaLike(columns, n.In(0).shape()[0], 0, 2);
  return Cast(Equal(diagonals, SizeLike(columns, n.Int("k", 0))), n.Type("dtype", n.In(0).dtype()));
}

}  // namespace

OperatorRows ConstantOperators() {
  return {
      {"Constant", 1, "", "value", ImportConstant},
      {"Constant", 11, "", "value sparse_value", ImportConstant},
      {"Constant", 12, "", "value sparse_value value_float value_floats value_int value_ints",
       ImportConstant},
      {"ConstantOfShape", 9, "$shape", "value", ImportConstantOfShape},
      {"EyeLike", 9, "^input", "@dtype k", ImportEyeLike},
      {"Range", 11, "start limit delta", "", ImportRange},
      {"Range", 27, "start limit delta", "@stash_type", ImportRange},
      {"Shape", 1, "^data", "", ImportShape},
      {"Shape", 15, "^data", "start end", ImportShape},
      {"Size", 1, "^data", "", ImportSize},
  };
}

}  // namespace ferry::onnx_import
