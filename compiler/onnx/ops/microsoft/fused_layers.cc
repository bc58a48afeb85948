// The layers that ONNX Runtime's optimiser joins with their neighbours.

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/activation.h"
#include "compiler/onnx/ops/contraction.h"
#include "compiler/onnx/ops/window.h"

namespace ferry::onnx_import {
namespace {

ImportFunction Gelu(bool by_tanh) {
  return
      [=](NodeReader& n) { return Apply("gelu", {Plus(n.In(0), n.In(1))}, {{"tanh", by_tanh}}); };
}

Value ImportQuickGelu(NodeReader& n) {
  return FindActivation("Swish")(n.In(0), {n.Float("alpha", 1.702)});
}

Value ImportBiasSoftmax(NodeReader& n) {
  const Value x = n.In(0);
  const int axis = n.Axis("axis", x.rank(), 1);
  const Size width = ProductOf(x.shape(), axis, x.rank());
  const Size rows = Product(n.In(1).shape()) / width;
  const Size repeats = ProductOf(x.shape(), 0, axis) / rows;
  // Neighbouring rows of x share a row of the bias, or else take its rows in turn.
  const Value sum = n.Flag("is_inner_broadcast")
                        ? Reshape(x, {rows, repeats, width}) + Reshape(n.In(1), {rows, 1, width})
                        : Reshape(x, {repeats, rows, width}) + Reshape(n.In(1), {rows, width});
  return Reshape(Apply("softmax", {sum}), x.shape());
}

Value ImportFusedConv(NodeReader& n) {
  const Value y = Plus(Convolve(n, n.In(0), n.In(1), n.In(2)), n.In(3));
  const std::vector<double> parameters =
      n.Has("activation_params") ? n.Floats("activation_params") : std::vector<double>();
  return n.Has("activation") ? FindActivation(n.String("activation"))(y, parameters) : y;
}

Value ImportFusedGemm(NodeReader& n) {
  const Value y = ImportGemm(n);
  if (!n.Has("activation")) return y;
  const Activation& activation = FindActivation(n.String("activation"));
  std::vector<double> parameters = activation.defaults;
  parameters.resize(2);
  parameters[0] = n.Float("activation_alpha", parameters[0]);
  parameters[1] = n.Float("activation_gamma", n.Float("activation_beta", parameters[1]));
  return activation(y, parameters);
}

Value ImportFusedMatMul(NodeReader& n) {
  const auto operand = [&](int input, std::string_view transposed, std::string_view batch_within) {
    Value x = n.In(input);
    const bool flips = n.Flag(transposed) && x.rank() > 1;
    if (n.Flag(batch_within)) {
      n.RequireRank(input, 3);
      x = MoveAxis(x, 0, x.rank() - 2);
    }
    return flips ? Transposed(x) : x;
  };
  const Value a = operand(0, "transA", "transBatchA");
  return Scaled(Multiply(a, operand(1, "transB", "transBatchB")), n.Float("alpha", 1));
}

}  // namespace

OperatorRows FusedLayerOperators() {
  return {
      {"BiasGelu", 1, "A B", "", Gelu(/*by_tanh=*/false)},
      {"BiasSoftmax", 1, "data bias", "axis is_inner_broadcast", ImportBiasSoftmax},
      {"FastGelu", 1, "X bias?", "", Gelu(/*by_tanh=*/true)},
      {"FusedConv", 1, "X W B? Z?",
       "auto_pad kernel_shape pads strides dilations group activation activation_params",
       ImportFusedConv},
      {"FusedGemm", 1, "A B C?",
       "alpha beta transA transB activation activation_alpha activation_beta activation_gamma",
       ImportFusedGemm},
      {"FusedMatMul", 1, "A B", "alpha transA transB transBatchA transBatchB", ImportFusedMatMul},
      {"Gelu", 1, "X", "", Gelu(/*by_tanh=*/false)},
      {"QuickGelu", 1, "X", "alpha", ImportQuickGelu},
      {"TransposeMatMul", 1, "A B", "alpha transA transB", ImportFusedMatMul},
  };
}

}  // namespace ferry::onnx_import
