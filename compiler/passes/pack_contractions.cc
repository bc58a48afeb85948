#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/contraction.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/schedule.h"

namespace ferry {
namespace {

// Packs matrices [..., K, N] for a product with `rows` rows.
Value Pack(Value matrices, const Size& rows, const Target& target) {
  const int width = PanelWidth(target, matrices.dtype(), rows, matrices.shape().back());
  return matrices.graph().Add("pack_panels", {matrices}, {{"width", width}});
}

Value PackMatmul(const Node& node, const Values& in, const Target& target) {
  const Shape& result = node.types[0].shape;
  const Size rows =
      in[1].rank() == 2 ? Product({result.begin(), result.end() - 1}) : result.end()[-2];
  return in[0].graph().Add("packed_matmul", {in[0], Pack(in[1], rows, target)},
                           {{"columns", result.back()}});
}

// The weights [O, I, taps...] as [taps..., I, O].
Value TapsFirst(Value weights) {
  Permutation order = IdentityOrder(weights.rank());
  std::swap(order[0], order[1]);
  std::rotate(order.begin(), order.begin() + 2, order.end());
  return Transpose(weights, order);
}

Value Depthwise(const Node& node, Value x, Value weights) {
  Shape shape(weights.shape().begin() + 2, weights.shape().end());
  shape.push_back(weights.shape()[0]);
  Attrs attrs = node.attrs;
  attrs.erase("groups");
  return x.graph().Add("depthwise_conv",
                       {Transpose(x, ChannelsLast(x.rank())), Reshape(TapsFirst(weights), shape)},
                       attrs);
}

// With its borders written out as zeros, the inner loops of a convolution need no conditions.
Value WithBorders(Value x, const Window& window) {
  Shape pads(2 * static_cast<size_t>(x.rank()), 0);
  for (const WindowAxis& w : window) {
    pads[w.axis] = w.pad_before;
    pads[x.rank() + w.axis] = w.pad_after;
  }
  if (pads == Shape(pads.size(), 0)) return x;
  return x.graph().Add("pad", {x}, {{"pads", pads}});
}

Value Dense(const Node& node, Value x, Value weights, const Target& target) {
  const Call c(node);
  const Shape& w = weights.shape();
  const int64_t groups = c.Int("groups");
  const Size columns = w[0] / groups;
  const Value matrices = Transpose(
      Reshape(TapsFirst(weights), {Product({w.begin() + 1, w.end()}), groups, columns}), {1, 0, 2});
  Shape pixels = c.Out().shape;
  pixels[1] = 1;
  return x.graph().Add("packed_conv",
                       {Transpose(WithBorders(x, ConvWindow(c)), ChannelsLast(x.rank())),
                        Pack(matrices, Product(pixels), target)},
                       {{"taps", Shape(w.begin() + 2, w.end())},
                        {"columns", columns},
                        {"strides", c.Sizes("strides")},
                        {"dilation", c.Sizes("dilation")}});
}

Value PackConv(const Node& node, const Values& in, const Target& target) {
  const Shape& w = in[1].shape();
  const bool depthwise = w[1] == 1 && w[0] == Call(node).Int("groups") && w[0] != 1;
  const Value result =
      depthwise ? Depthwise(node, in[0], in[1]) : Dense(node, in[0], in[1], target);
  return Transpose(result, Inverse(ChannelsLast(result.rank())));
}

}  // namespace

Graph PackContractions(const Graph& graph, const Target& target) {
  return Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) -> Values {
    if (node.Is("matmul")) return {PackMatmul(node, inputs, target)};
    if (node.Is("conv")) return {PackConv(node, inputs, target)};
    return {};
  });
}

}  // namespace ferry
