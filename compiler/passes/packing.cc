#include "compiler/passes/packing.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/builder.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/winograd_steps.h"
#include "compiler/schedule/estimate.h"
#include "compiler/schedule/schedule.h"

namespace ferry {
namespace {

// What the choice of a convolution's method assumes of a core. Two 256-bit units, or one wider,
// are the most common; weights come from main memory; and each point of a tile costs a load, a
// store and a few additions, on the way in and again on the way out.
constexpr double kMostLanesPerCycle = 16;
constexpr double kWeightBytesPerCycle = 7;
constexpr double kCyclesPerTransformedVector = 6;
// Of the shorter of arithmetic and fetching, the part that the longer does not hide.
constexpr double kUnhidden = 0.3;
// Winograd's method costs memory and a little accuracy, so it must be clearly faster.
constexpr double kLeastGain = 1.15;
constexpr int64_t kFewestChannels = 8;

// [N, H, W] of the result.
Shape PixelsOf(const Node& conv) { return Replace(conv.types[0].shape, 1, {}); }

Size TileCount(const Shape& pixels, int size) {
  return pixels[0] * CeilDiv(pixels[1], size) * CeilDiv(pixels[2], size);
}

double ConvCycles(const Node& conv, int tile_size, const Target& target) {
  const Shape pixels = PixelsOf(conv);
  const double lanes = target.Lanes(DType::kFloat32);
  const auto vectors = [&](int axis) {
    return std::ceil(static_cast<double>(conv.inputs[1].shape()[axis].offset()) / lanes);
  };
  const auto tiles = static_cast<double>(Typical(TileCount(pixels, tile_size), pixels[0]));
  const double points = (tile_size + 2) * (tile_size + 2);
  const double weights =
      points * vectors(0) * lanes * static_cast<double>(conv.inputs[1].shape()[1].offset());
  const double arithmetic = weights * tiles / std::min(2 * lanes, kMostLanesPerCycle);
  const double fetching = weights * sizeof(float) / kWeightBytesPerCycle;
  const double transforms = tile_size == 1 ? 0 : tiles * points * (vectors(0) + vectors(1));
  return std::max(arithmetic, fetching) + (kUnhidden * std::min(arithmetic, fetching)) +
         (transforms * kCyclesPerTransformedVector);
}

int BestTileSize(const Node& conv, const Target& target) {
  const int size = ConvCycles(conv, 4, target) < ConvCycles(conv, 2, target) ? 4 : 2;
  return kLeastGain * ConvCycles(conv, size, target) < ConvCycles(conv, 1, target) ? size : 1;
}

// The weights [O, I, taps...] as [taps..., I, O].
Value TapsFirst(Value weights) {
  Permutation order = IdentityOrder(weights.rank());
  std::swap(order[0], order[1]);
  std::rotate(order.begin(), order.begin() + 2, order.end());
  return Transpose(weights, order);
}

// With its borders written out, the inner loops of a convolution need no conditions.
Value WithBorders(Value x, const Window& window, Value fill) {
  Shape pads(2 * static_cast<size_t>(x.rank()), 0);
  for (const WindowAxis& w : window) {
    pads[w.axis] = w.pad_before;
    pads[x.rank() + w.axis] = w.pad_after;
  }
  if (pads == Shape(pads.size(), 0)) return x;
  return x.graph().Add("pad", fill ? Values{x, fill} : Values{x}, {{"pads", pads}});
}

}  // namespace

std::string TuningKey(const Node& node) {
  std::string key = node.op->name;
  for (const Value& input : node.inputs) key += " " + ToString(input.type());
  if (!node.Is("conv")) return key;
  // From the window, as the attributes may say the same in several ways.
  for (const WindowAxis& w : ConvWindow(Call(node)))
    key += " " + ToString(Shape{w.stride, w.dilation, w.pad_before, w.pad_after});
  return key;
}

std::vector<bool> FindKnownNodes(const Graph& graph) {
  std::vector<bool> known(graph.nodes().size());
  for (const auto& node : graph.nodes()) {
    known[node->id] = !node->Is("input") && std::ranges::all_of(node->inputs, [&](Value input) {
      return !input || known[input.node().id];
    });
  }
  return known;
}

bool IsWorthPacking(const Node& node, bool has_known_weights, const Target& target) {
  return node.Is("conv") ||
         (node.Is("matmul") && (target.gpu || has_known_weights || !ReadsRightOnce(node)));
}

bool IsDepthwise(const Node& node) {
  const Shape& w = node.inputs[1].shape();
  return node.Is("conv") && w[1] == 1 && w[0] == Call(node).Int("groups") && w[0] != 1;
}

bool SuitsWinograd(const Node& node, const Target& target) {
  if (target.gpu || !node.Is("conv") || node.types[0].dtype != DType::kFloat32) return false;
  const Shape& w = node.inputs[1].shape();
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return w.size() == 4 && w[0].constant() >= kFewestChannels &&
         w[1].constant() >= kFewestChannels && Call(node).Int("groups") == 1 &&
         std::ranges::all_of(ConvWindow(Call(node)), is_plain);
}

PanelFormat IntegerFormat(const Target& target) {
  using enum PanelFormat::Kind;
  // With no instruction for it, a GPU still does best to load whole words.
  if (target.gpu || target.integer_dot >= IntegerDot::kSignedBytes) return {kSignedBytes};
  if (target.integer_dot == IntegerDot::kUnsignedBytes) return {kUnsignedBytes};
  return {target.integer_dot == IntegerDot::kPairs ? kPairs : kShorts};
}

Packing::Packing(const Node& node, const Target& target, Config config, bool allows_winograd)
    : node_(node) {
  if (allows_winograd && SuitsWinograd(node, target)) {
    const bool is_chosen = config.winograd == 1 || config.winograd == 2 || config.winograd == 4;
    tile_size_ = is_chosen ? config.winograd : BestTileSize(node, target);
  }
  panel_width_ = IsPanelWidth(target, node.types[0].dtype, config.panel_width)
                     ? config.panel_width
                     : BestPanelWidth(target);
  config.winograd = config.panel_width = 0;
  config_ = ToString(config);
}

Packing::Packing(const Node& node, const Target& target, PanelFormat format)
    : node_(node), format_(format), panel_width_(BestPanelWidth(target)) {}

int Packing::BestPanelWidth(const Target& target) const {
  const Shape& result = node_.types[0].shape;
  Size rows = node_.inputs[1].rank() == 2 ? Product(DropLast(result, 1)) : result.end()[-2];
  Size columns = result.back();
  if (node_.Is("conv")) {
    rows = tile_size_ > 1 ? TileCount(PixelsOf(node_), tile_size_) : Product(PixelsOf(node_));
    columns = result[1] / Call(node_).Int("groups");
  }
  return PanelWidth(target, node_.types[0].dtype, format_, rows, columns);
}

// Fills out each group of the last axis. The weights are 0 there.
Value Packing::InWholeWords(Value x, int64_t groups) const {
  const Size depth = x.shape().back() / groups;
  const Size whole = CeilDiv(depth, format_.group()) * format_.group();
  if (whole == depth) return x;
  const int last = x.rank() - 1;
  if (groups == 1) return PadAxis(x, last, 0, whole - depth);
  const Value split = Reshape(x, Replace(x.shape(), last, {groups, depth}));
  return Reshape(PadAxis(split, last + 1, 0, whole - depth),
                 Replace(x.shape(), last, {groups * whole}));
}

Value Packing::Weights(Value weights) const {
  const Shape w = weights.shape();
  const auto in_words = [&](Value v) { return format_.group() > 1 ? Apply("pack_words", {v}) : v; };
  if (IsDepthwise(node_) && format_.kind == PanelFormat::Kind::kPlain)
    return Reshape(TapsFirst(weights), Join(DropFirst(w, 2), {w[0]}));
  if (tile_size_ > 1) {
    const Value exact =
        TransformAxes(WeightMatrix(tile_size_), Cast(TapsFirst(weights), DType::kFloat64));
    weights =
        Reshape(Cast(exact, DType::kFloat32), {exact.shape()[0] * exact.shape()[1], w[1], w[0]});
  } else if (node_.Is("conv")) {
    const int64_t groups = Call(node_).Int("groups");
    weights = in_words(TapsFirst(weights));
    weights =
        Transpose(Reshape(weights, {Product(DropLast(weights.shape(), 1)), groups, w[0] / groups}),
                  {1, 0, 2});
  } else {
    weights = in_words(weights);
  }
  return Apply("pack_panels", {weights}, {{"width", panel_width_}});
}

Value Packing::Contract(Value x, Value packed_weights, Value fill) const {
  if (node_.Is("conv"))
    return Transpose(Convolve(x, packed_weights, fill), Inverse(ChannelsLast(x.rank())));
  return Apply(
      "packed_matmul", {InWholeWords(x, 1), packed_weights},
      {{"columns", node_.types[0].shape.back()}, {"config", config_}, {"format", format_.Text()}});
}

Value Packing::Convolve(Value x, Value packed_weights, Value fill) const {
  const Permutation order = ChannelsLast(x.rank());
  if (tile_size_ > 1) return ConvolveInTiles(Transpose(x, order), packed_weights);
  Attrs attrs = node_.attrs;
  attrs.erase("groups");
  attrs["config"] = config_;
  if (IsDepthwise(node_) && format_.kind == PanelFormat::Kind::kPlain)
    return Apply("depthwise_conv", {Transpose(x, order), packed_weights}, attrs);
  const Call c(node_);
  attrs.erase("padding");
  attrs["taps"] = DropFirst(c.In(1).shape, 2);
  attrs["columns"] = c.In(1).shape[0] / c.Int("groups");
  attrs["format"] = format_.Text();
  x = InWholeWords(Transpose(WithBorders(x, ConvWindow(c), fill), order), c.Int("groups"));
  return Apply("packed_conv", {x, packed_weights}, attrs);
}

Value Packing::ConvolveInTiles(Value x, Value packed_weights) const {
  const Window window = ConvWindow(Call(node_));
  const Attrs both = {{"tile_size", tile_size_}, {"pixels", PixelsOf(node_)}};
  Attrs inward = both;
  inward["padding"] = Shape{window[0].pad_before, window[1].pad_before};
  const Value products =
      Apply("packed_conv", {Apply("winograd_input", {x}, inward), packed_weights},
            {{"taps", Shape{1}}, {"columns", node_.types[0].shape[1]}, {"config", config_}});
  return Apply("winograd_output", {products}, both);
}

}  // namespace ferry
