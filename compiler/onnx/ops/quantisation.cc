#include "compiler/onnx/ops/quantisation.h"

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/contraction.h"
#include "compiler/onnx/ops/window.h"

namespace ferry::onnx_import {
namespace {

// A scale or a zero, shaped to broadcast to x.
Value LinedUp(Value parameter, Value x, int axis) {
  if (!parameter) return parameter;
  if (Product(parameter.shape()) == 1) return Reshape(parameter, {});
  if (parameter.rank() != 1) return parameter;
  if (axis < -x.rank() || axis >= x.rank()) Fail("%s has no axis %d", ToString(x.type()), axis);
  if (axis < 0) axis += x.rank();
  x.graph().Require({parameter.shape()[0], Check::Relation::kEqual, x.shape()[axis],
                     absl::StrFormat("a scale or zero point of %s does not suit axis %d of %s",
                                     ToString(parameter.type()), axis, ToString(x.type()))});
  return AlongAxis(parameter, axis, x.rank());
}

// The scale or the zero of a QuantizeLinear or a DequantizeLinear.
Value ScaleOrZero(NodeReader& n, int input) {
  n.Ignore("axis");
  const Value x = n.In(0);
  const Value parameter = n.In(input);
  const int64_t block = n.Int("block_size", 0);
  if (!parameter || Product(parameter.shape()) == 1) return LinedUp(parameter, x, 0);
  const int axis = n.Axis("axis", x.rank(), 1);
  if (block <= 0) {
    n.RequireRank(input, 1, 1);
    return LinedUp(parameter, x, axis);
  }
  n.RequireShape(input, Replace(x.shape(), axis, {CeilDiv(x.shape()[axis], block)}));
  const Value places = Iota(n.graph(), x.shape()[axis]);
  return Gather(parameter, places / SizeLike(places, block), axis);
}

bool HasBlocks(NodeReader& n) {
  return n.Int("block_size", 0) > 0 && Product(n.In(1).shape()) != 1;
}

Value FloatsByBlock(NodeReader& n) {
  const Value x = n.In(0);
  const int axis = n.Axis("axis", x.rank(), 1);
  const int64_t block = n.Int("block_size");
  for (const int input : {1, 2})
    n.RequireShape(input, Replace(x.shape(), axis, {CeilDiv(x.shape()[axis], block)}));
  const Value zero = n.In(2) ? Float32(n.In(2)) : Number(n.graph(), 0, DType::kFloat32);
  return Apply("dequantize_blocks", {x, Float32(n.In(1)), zero},
               {{"axis", axis}, {"block", block}});
}

DType RequireNarrow(DType dtype) {
  if (!IsInteger(dtype) || ByteWidth(dtype) > 2)
    Unsupported("quantising to %s is not supported", Name(dtype));
  return dtype;
}

Value ZeroOfType(Value zero, Value x, DType dtype) {
  if (zero && zero.dtype() != dtype)
    Fail("the zero point is %s, but must be %s, as its values are", Name(zero.dtype()),
         Name(dtype));
  return zero ? zero : Number(x.graph(), 0, dtype);
}

Values ImportDynamicQuantize(NodeReader& n) {
  n.RequireFloats(0);
  const auto [values, scale, zero] = QuantiseByRange(n.In(0));
  return {values, scale, zero};
}

Value ImportMatMulInteger(NodeReader& n) {
  return Multiply(WithMeaning(n.In(0), {}, n.In(2), -2).Centred(),
                  WithMeaning(n.In(1), {}, n.In(3)).Centred());
}

Value ImportConvInteger(NodeReader& n) {
  return Convolve(n, WithMeaning(n.In(0), {}, n.In(2), 1).Centred(),
                  WithMeaning(n.In(1), {}, n.In(3), 0).Centred());
}

// By the scale and the zero at positions 6 and 7.
Value Requantised(NodeReader& n, Value sums, Value scale) {
  const Quantised y = WithMeaning(sums, n.In(6), n.In(7), -2);
  return RoundSteps(Float32(sums) * (scale / Float32(y.scale)), y.zero, y.zero.dtype());
}

Value ImportQLinearMatMul(NodeReader& n) {
  const Quantised a = QuantisedInput(n, 0, -2);
  const Quantised b = QuantisedInput(n, 3);
  return Requantised(n, Multiply(a.Centred(), b.Centred()), Float32(a.scale) * Float32(b.scale));
}

}  // namespace

Value Quantised::Centred() const {
  if (!IsInteger(values.dtype())) Fail("%s must hold integers", ToString(values.type()));
  return Centre(values, ZeroOfType(zero, values, values.dtype()));
}

Value Quantised::Floats() const {
  return Apply("dequantize", {values, Float32(scale), ZeroOfType(zero, values, values.dtype())});
}

Quantised WithMeaning(Value values, Value scale, Value zero, int axis) {
  return {values, LinedUp(scale, values, axis), LinedUp(zero, values, axis)};
}

Quantised QuantisedInput(NodeReader& n, int position, int axis) {
  return WithMeaning(n.In(position), n.In(position + 1), n.In(position + 2), axis);
}

Value Quantise(Value x, Value scale, Value zero, DType dtype) {
  return Apply("quantize", {Float32(x), Float32(scale), ZeroOfType(zero, x, RequireNarrow(dtype))});
}

Quantised QuantiseByRange(Value x) {
  x = Float32(x);
  const auto extreme = [&](std::string_view op) {
    return Reshape(Reduce(op, x, IdentityOrder(x.rank())), {});
  };
  const Value low = Smaller(extreme("reduce_min"), ScalarLike(x, 0));
  const Value range = AtLeast(extreme("reduce_max"), 0) - low;
  const Value scale = Where(IsZero(range), ScalarLike(x, 1), range / ScalarLike(x, 255));
  const Value zero = RoundSteps(-low / scale, {}, DType::kUInt8);
  return {RoundSteps(x / scale, zero, DType::kUInt8), scale, zero};
}

Value ImportQuantize(NodeReader& n) {
  n.Ignore("saturate");  // It only concerns the 8-bit floats.
  const Value scale = ScaleOrZero(n, 1);
  const Value zero = ScaleOrZero(n, 2);
  const DType precision =
      n.Type("precision", IsFloat(scale.dtype()) ? scale.dtype() : DType::kFloat32);
  const DType dtype = n.Type("output_dtype", zero ? zero.dtype() : DType::kUInt8);
  if (precision == DType::kFloat32) return Quantise(n.In(0), scale, zero, dtype);
  const Value steps = Float32(Cast(n.In(0), precision) / Cast(scale, precision));
  return RoundSteps(steps, zero, RequireNarrow(dtype));
}

Value ImportDequantize(NodeReader& n) {
  const Value floats = HasBlocks(n)
                           ? FloatsByBlock(n)
                           : Quantised{n.In(0), ScaleOrZero(n, 1), ScaleOrZero(n, 2)}.Floats();
  return Cast(floats, n.Type("output_dtype", n.In(1).dtype()));
}

Value ImportQLinearConv(NodeReader& n) {
  const bool channels_last = n.Flag("channels_last");
  const Permutation order =
      channels_last ? ChannelsLast(n.In(0).rank()) : IdentityOrder(n.In(0).rank());
  const Quantised x = WithMeaning(Transpose(n.In(0), Inverse(order)), n.In(1), n.In(2), 1);
  const Value sums = Convolve(n, x.Centred(), QuantisedInput(n, 3, 0).Centred(), n.In(8));
  return Transpose(Requantised(n, sums, x.scale * LinedUp(n.In(4), sums, 1)), order);
}

OperatorRows QuantisationOperators() {
  constexpr std::string_view kQuantize = "x y_scale y_zero_point?";
  constexpr std::string_view kDequantize = "~x x_scale ~x_zero_point?";
  return {
      {"ConvInteger", 10, "x w x_zero_point? w_zero_point?", kConvAttributes, ImportConvInteger},
      {"DequantizeLinear", 10, kDequantize, "axis", ImportDequantize},
      {"DequantizeLinear", 21, kDequantize, "axis block_size", ImportDequantize},
      {"DequantizeLinear", 23, kDequantize, "axis block_size @output_dtype", ImportDequantize},
      {"DynamicQuantizeLinear", 11, "x", "", ImportDynamicQuantize, 3},
      {"MatMulInteger", 10, "A B a_zero_point? b_zero_point?", "", ImportMatMulInteger},
      {"QLinearConv", 10, "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?",
       kConvAttributes, ImportQLinearConv},
      {"QLinearMatMul", 10, "a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point",
       "", ImportQLinearMatMul},
      {"QuantizeLinear", 10, kQuantize, "axis", ImportQuantize},
      {"QuantizeLinear", 19, kQuantize, "axis saturate", ImportQuantize},
      {"QuantizeLinear", 21, kQuantize, "axis saturate block_size @output_dtype", ImportQuantize},
      {"QuantizeLinear", 23, kQuantize, "axis saturate block_size @output_dtype @precision",
       ImportQuantize},
  };
}

}  // namespace ferry::onnx_import
