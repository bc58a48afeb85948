// The operators that ONNX Runtime's quantiser writes.

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/contraction.h"
#include "compiler/onnx/ops/microsoft/transformer.h"
#include "compiler/onnx/ops/quantisation.h"
#include "compiler/onnx/ops/recurrent.h"
#include "compiler/onnx/ops/window.h"

namespace ferry::onnx_import {
namespace {

Value FloatsAt(NodeReader& n, int position) { return QuantisedInput(n, position).Floats(); }

// By the scale at this position and the zero after it, to the type of the input `like`.
Value Requantised(NodeReader& n, Value y, int position, int like = 0) {
  const Quantised result = WithMeaning(y, n.In(position), n.In(position + 1));
  return Quantise(y, result.scale, result.zero, n.In(like).dtype());
}

ImportFunction Binary(std::string_view op) {
  return
      [=](NodeReader& n) { return Requantised(n, Apply(op, {FloatsAt(n, 0), FloatsAt(n, 3)}), 6); };
}

ImportFunction Unary(Value (*function)(NodeReader&, Value x)) {
  return [=](NodeReader& n) {
    const int rank = n.In(0).rank();
    const Permutation order = n.Flag("channels_last") ? ChannelsLast(rank) : IdentityOrder(rank);
    return Requantised(n, Transpose(function(n, Transpose(FloatsAt(n, 0), Inverse(order))), order),
                       3);
  };
}

Value Sigmoid(NodeReader& /*n*/, Value x) { return Apply("sigmoid", {x}); }
Value LeakyRelu(NodeReader& n, Value x) {
  return Apply("leaky_relu", {x}, {{"alpha", n.Float("alpha", 0.01)}});
}
Value GlobalAveragePool(NodeReader& /*n*/, Value x) { return Mean(x, AxisRange(2, x.rank())); }

Value Softmax(NodeReader& n, Value x) {
  const auto softmax = [](Value v, int axis) { return Apply("softmax", {v}, {{"axis", axis}}); };
  if (n.Int("opset") >= 13) return softmax(x, n.Axis("axis", x.rank(), -1));
  return OverAxesFrom(x, n.Axis("axis", x.rank(), 1), softmax);
}

Value ImportConcat(NodeReader& n) {
  if (n.inputs().size() % 3 != 2) Fail("each of its tensors needs a scale and a zero point");
  Values parts;
  for (int k = 2; k < std::ssize(n.inputs()); k += 3)
    parts.push_back(Requantised(n, FloatsAt(n, k), 0, 2));
  return Concat(parts, n.Axis("axis", n.In(2).rank()));
}

Value ImportWhere(NodeReader& n) {
  return Requantised(n, Where(n.In(0), FloatsAt(n, 1), FloatsAt(n, 4)), 7, 1);
}

Value ImportQGemm(NodeReader& n) {
  const Quantised a = WithMeaning(GemmOperand(n, 0, "transA"), n.In(1), n.In(2), 0);
  const Quantised b = WithMeaning(GemmOperand(n, 3, "transB"), n.In(4), n.In(5));
  const Value sums = Float32(Plus(Matmul(a.Centred(), b.Centred()), n.In(6)));
  const Value scale = Scaled(a.scale, n.Float("alpha", 1)) * b.scale;
  if (!n.In(7)) return sums * scale;
  const Quantised y = WithMeaning(sums, n.In(7), n.In(8));
  return RoundSteps(sums * (scale / y.scale), y.zero, y.zero ? y.zero.dtype() : n.In(0).dtype());
}

Value FloatProduct(const Quantised& a, const Quantised& b, Value bias) {
  return Plus(Float32(Multiply(a.Centred(), b.Centred())) * (Float32(a.scale) * Float32(b.scale)),
              WidenIfAny(bias));
}

Value ImportDynamicMatMul(NodeReader& n) {
  return FloatProduct(QuantiseByRange(n.In(0)), QuantisedInput(n, 1), n.In(4));
}

Value ImportMatMulToFloat(NodeReader& n) {
  const Quantised a = WithMeaning(n.In(0), n.In(2), n.In(4), -2);
  return Cast(FloatProduct(a, WithMeaning(n.In(1), n.In(3), n.In(5)), n.In(6)), n.In(2).dtype());
}

// The first `count` numbers of each row of bytes, which hold them from the low bits up.
// Each step only doubles their count, and so is done when compiling.
Value Unpacked(Value bytes, int64_t bits, const Size& count) {
  const int axis = bytes.rank() - 1;
  for (int width = 4; width >= bits; width /= 2) {
    const Value shifts = IotaLike(bytes, 2) * SizeLike(bytes, width);
    const Value parts = Apply("right_shift", {Unsqueeze(bytes, axis + 1), shifts});
    bytes = Reshape(Apply("bitwise_and", {parts, SizeLike(bytes, (1 << width) - 1)}),
                    Replace(bytes.shape(), axis, {bytes.shape()[axis] * 2}));
  }
  return SliceAxis(bytes, axis, 0, count);
}

// Each column of weights comes in blocks, with a scale and a zero for each.
Value ImportMatMulNBits(NodeReader& n) {
  n.Ignore("accuracy_level");  // It allows less accuracy, and never asks for that.
  if (n.Flag("weight_prepacked") || n.In(4))
    Unsupported("\"g_idx\" and \"weight_prepacked\" are not supported");
  const int64_t bits = n.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    Unsupported("weights of %d bits are not supported", bits);
  if (n.Int("block_size") < 1) Fail("\"block_size\" must be above 0");
  if (n.In(1).dtype() != DType::kUInt8) Fail("%s must hold uint8", n.Describe(1));
  n.RequireFloats(0);
  const Size columns = n.Int("N");
  const Size block = n.Int("block_size");
  const Size blocks = CeilDiv(n.Int("K"), block);
  const auto by_column = [&](int input, const Size& count) {
    n.RequireEqual(Product(n.In(input).shape()), columns * count, "%s must have %s elements",
                   n.Describe(input), ToString(columns * count));
    return Reshape(n.In(input), {columns, count});
  };
  const auto unpacked = [&](int input, const Size& count) {
    return Unpacked(by_column(input, CeilDiv(count * bits, 8)), bits, count);
  };
  Value zeros = Number(n.graph(), 1 << (bits - 1), DType::kFloat32);
  if (n.In(3)) {
    const bool is_packed = n.In(3).dtype() == DType::kUInt8;
    zeros = Float32(is_packed ? unpacked(3, blocks) : by_column(3, blocks));
  }
  const Value codes = SliceAxis(unpacked(1, blocks * block), 1, 0, n.Int("K"));
  const Value weights = Apply("dequantize_blocks", {codes, Float32(by_column(2, blocks)), zeros},
                              {{"axis", 1}, {"block", block}});
  return Plus(Multiply(n.In(0), Cast(Transposed(weights), n.In(0).dtype())), n.In(5));
}

// What each code of bitsandbytes stands for, by "quant_type": FP4, and then NF4.
std::vector<double> BnbLevels(int64_t type) {
  if (type == 1) {
    return {-1,         -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004,
            0,          0.0795803,  0.1609302,   0.2461123,   0.33791524,  0.44070983,  0.562617,
            0.72295684, 1};
  }
  if (type != 0) Fail("\"quant_type\" must be 0 or 1");
  std::vector<double> levels;
  for (const double sign : {1, -1}) {
    for (const double twelfths : {0., 1. / 16, 8., 12., 4., 6., 2., 3.})
      levels.push_back(sign * twelfths / 12);
  }
  return levels;
}

// The weights are one run of codes, from the high bits down, whose blocks ignore the ends of rows.
Value ImportMatMulBnb4(NodeReader& n) {
  n.Ignore("training_mode");
  if (!n.Flag("transB", true)) Unsupported("\"transB\" must be 1");
  if (n.Int("block_size") < 1) Fail("\"block_size\" must be above 0");
  if (n.In(1).dtype() != DType::kUInt8) Fail("%s must hold uint8", n.Describe(1));
  const Shape shape = {n.Int("N"), n.Int("K")};
  const Size count = Product(shape);
  const Size block = n.Int("block_size");
  const Size blocks = CeilDiv(count, block);
  n.RequireShape(1, {CeilDiv(count, 2)});
  n.RequireShape(2, {blocks});
  const Value levels = n.graph().AddConstant(
      Tensor::FromDoubles(DType::kFloat32, {16}, BnbLevels(n.Int("quant_type"))));
  const Value codes = Flip(Unpacked(Unsqueeze(n.In(1), 1), 4, 2), 1);
  const Value flat =
      Reshape(Gather(levels, Cast(codes, DType::kInt32), 0), {Product(codes.shape())});
  const Value whole = PadAxis(flat, 0, 0, blocks * block - flat.shape()[0]);
  const Value scaled = Reshape(whole, {blocks, block}) * Unsqueeze(Float32(n.In(2)), 1);
  const Value weights = Reshape(SliceAxis(Reshape(scaled, {blocks * block}), 0, 0, count), shape);
  return Multiply(n.In(0), Transposed(Cast(weights, n.In(0).dtype())));
}

// Only the rows that are gathered become floats. Those of a uint8 table hold `bits` to a number,
// along the last axis, and have their zero in the middle by default.
Value ImportGatherBlocks(NodeReader& n) {
  const int rank = n.In(0).rank();
  n.RequireRank(2, rank, rank);
  const int gathered = n.Axis("gather_axis", rank, 0);
  const int axis = n.Axis("quantize_axis", rank, 1);
  const int64_t bits = n.Int("bits", 4);
  const int64_t block = n.Int("block_size", 128);
  const bool is_packed = !n.IsNarrow(0);
  if (block < 1) Fail("\"block_size\" must be above 0");
  if (axis == gathered) Unsupported("blocks along the axis that is gathered are not supported");
  if (is_packed && (n.In(0).dtype() != DType::kUInt8 || axis != rank - 1 ||
                    (bits != 2 && bits != 4 && bits != 8)))
    Fail(
        "%s must hold int4, uint4, or uint8 that pack numbers of 2, 4 or 8 bits along the last "
        "axis",
        n.Describe(0));
  const Size width = n.In(0).shape()[axis] * (is_packed ? 8 / bits : 1);
  const Size blocks = CeilDiv(width, block);
  n.RequireShape(2, Replace(n.In(0).shape(), axis, {blocks}));
  const auto rows = [&](int input) { return Gather(n.In(input), n.In(1), gathered); };
  const auto numbers = [&](int input, const Size& count) {
    return Float32(is_packed ? Unpacked(rows(input), bits, count) : rows(input));
  };
  const Value places = Iota(n.graph(), width);
  const auto spread = [&](Value v) {
    return Gather(v, places / SizeLike(places, block),
                  axis < gathered ? axis : axis + n.In(1).rank() - 1);
  };
  const Value zeros = n.In(3) ? spread(numbers(3, blocks))
                              : Number(n.graph(), is_packed ? 1 << (bits - 1) : 0, DType::kFloat32);
  return Cast((numbers(0, width) - zeros) * spread(Float32(rows(2))), n.In(2).dtype());
}

Values ImportQAttention(NodeReader& n) {
  const Quantised x = WithMeaning(n.In(0), n.In(3), n.In(6));
  const Value projected = FloatProduct(x, WithMeaning(n.In(1), n.In(4), n.In(7)), n.In(2));
  return PackedAttention(n, Cast(projected, n.In(2).dtype()));
}

// The inputs and the states stay floats, where ONNX Runtime rounds them to 8 bits.
Values ImportDynamicLstm(NodeReader& n) {
  const auto weights = [&](int input, int scale) {
    n.RequireRank(input, 3, 3);
    const auto spread = [&](int position) {
      n.RequireRank(position, 1, 2);
      return Unsqueeze(n.In(position).rank() == 1 ? Unsqueeze(n.In(position), 1) : n.In(position),
                       1);
    };
    return Quantised{n.In(input), spread(scale), spread(scale + 1)}.Floats();
  };
  const Value input_weights = weights(1, 8);
  return Lstm(n, input_weights, weights(2, 10));
}

}  // namespace

OperatorRows QuantisedOperators() {
  constexpr std::string_view kUnary = "X x_scale x_zero_point? y_scale y_zero_point?";
  constexpr std::string_view kBinary =
      "A A_scale A_zero_point? B B_scale B_zero_point? C_scale C_zero_point?";
  return {
      {"DequantizeLinear", 1, "~x x_scale ~x_zero_point?", "axis", ImportDequantize},
      {"DynamicQuantizeLSTM", 1,
       "X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero_point R_scale R_zero_point",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget",
       ImportDynamicLstm, 3},
      {"DynamicQuantizeMatMul", 1, "A B b_scale b_zero_point? bias?", "", ImportDynamicMatMul},
      {"GatherBlockQuantized", 1, "~data indices scales ~zero_points?",
       "bits block_size gather_axis quantize_axis", ImportGatherBlocks},
      {"MatMulBnb4", 1, "A B absmax", "K N block_size quant_type training_mode transB",
       ImportMatMulBnb4},
      {"MatMulIntegerToFloat", 1, "A B a_scale b_scale a_zero_point? b_zero_point? bias?", "",
       ImportMatMulToFloat},
      {"MatMulNBits", 1, "A B scales zero_points? g_idx? bias?",
       "K N bits block_size accuracy_level weight_prepacked", ImportMatMulNBits},
      {"QAttention", 1,
       "input weight bias input_scale weight_scale mask? input_zero_point? weight_zero_point? "
       "past?",
       "num_heads unidirectional scale mask_filter_value do_rotary past_present_share_buffer",
       ImportQAttention, 2},
      {"QGemm", 1, "A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point?",
       "alpha transA transB", ImportQGemm},
      {"QLinearAdd", 1, kBinary, "", Binary("add")},
      {"QLinearAveragePool", 1, kUnary,
       "auto_pad kernel_shape pads strides count_include_pad ceil_mode channels_last",
       Unary(AveragePool)},
      {"QLinearConcat", 1, "Y_scale Y_zero_point inputs*", "axis", ImportConcat},
      {"QLinearConv", 1, "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B?",
       "auto_pad kernel_shape pads strides dilations group channels_last", ImportQLinearConv},
      {"QLinearGlobalAveragePool", 1, kUnary, "channels_last", Unary(GlobalAveragePool)},
      {"QLinearLeakyRelu", 1, kUnary, "alpha", Unary(LeakyRelu)},
      {"QLinearMul", 1, kBinary, "", Binary("multiply")},
      {"QLinearSigmoid", 1, kUnary, "", Unary(Sigmoid)},
      {"QLinearSoftmax", 1, kUnary, "axis opset", Unary(Softmax)},
      {"QLinearWhere", 1,
       "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point", "",
       ImportWhere},
      {"QuantizeLinear", 1, "x y_scale y_zero_point?", "axis", ImportQuantize},
  };
}

}  // namespace ferry::onnx_import
