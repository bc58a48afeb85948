// Operators that make a tensor from attributes and sizes.

#include <algorithm>
#include <cmath>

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

Size IntegerRangeLength(NodeReader& n) {
  const int64_t delta = n.Int("delta");
  const Size span = n.SizeOf("limit") - n.SizeOf("start");
  const Size length = delta > 0 ? CeilDiv(span, delta) : CeilDiv(-span, -Size(delta));
  return n.known().NeverNegative(length) ? length : Max(length, 0);
}

Size FloatRangeLength(NodeReader& n) {
  const double length = std::ceil((n.Float("limit") - n.Float("start")) / n.Float("delta"));
  if (std::isnan(length) || length >= 0x1p62) Fail("the range has %g elements", length);
  return static_cast<int64_t>(std::max(length, 0.0));
}

Value ImportRange(NodeReader& n) {
  const DType dtype = n.In(0).dtype();
  if (n.Float("delta") == 0) Fail("\"delta\" is 0");
  const Size length = IsFloat(dtype) ? FloatRangeLength(n) : IntegerRangeLength(n);
  const DType stash = n.Type("stash_type", DType::kFloat32);
  const DType wide = dtype == DType::kFloat16 ? stash : dtype;
  const auto argument = [&](std::string_view name) { return Cast(n.Scalar(name, n.In(0)), wide); };

  Value range = Cast(n.graph().Add("iota", {}, {{"count", length}}), wide);
  if (n.Float("delta") != 1) range = range * argument("delta");
  if (IsFloat(dtype) || n.SizeOf("start") != 0) range = range + argument("start");
  return Cast(range, dtype);
}

}  // namespace

OperatorRows ConstantOperators() {
  return {
      {"Constant", 1, "", "value", ImportConstant},
      {"Constant", 11, "", "value sparse_value", ImportConstant},
      {"Constant", 12, "", "value sparse_value value_float value_floats value_int value_ints",
       ImportConstant},
      {"ConstantOfShape", 9, "$shape", "value", ImportConstantOfShape},
      {"Range", 11, "$start $limit $delta", "", ImportRange},
      {"Range", 27, "$start $limit $delta", "@stash_type", ImportRange},
      {"Shape", 1, "^data", "", ImportShape},
      {"Shape", 15, "^data", "start end", ImportShape},
      {"Size", 1, "^data", "", ImportSize},
  };
}

}  // namespace ferry::onnx_import
