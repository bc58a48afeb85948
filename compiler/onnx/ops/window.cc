#include "compiler/onnx/ops/window.h"

#include "compiler/onnx/expand.h"
#include "compiler/onnx/ops/activation.h"
#include "compiler/onnx/ops/normalization.h"
#include "compiler/ops/transposed_conv.h"

namespace ferry::onnx_import {
namespace {

std::string AutoPad(NodeReader& n) {
  return n.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// The padding that gives ceil(input / stride) windows. A maximum would keep a symbolic input from
// cancelling out of the result's size, which would then double in length with each layer.
Size SamePadding(const Size& input, const Size& reach, const Size& stride) {
  if (reach == 1) return 0;
  const Size total = (CeilDiv(input, stride) - 1) * stride + reach - input;
  return ProvablyAtMost(stride, reach) ? total : Max(total, 0);
}

// The strides, dilation and padding of a window over the axes of x from 2 on.
Attrs WindowAttrs(NodeReader& n, Value x, const Shape& taps) {
  const int count = static_cast<int>(taps.size());
  const Shape strides = n.Sizes("strides", count, 1);
  const Shape dilation = n.Sizes("dilations", count, 1);
  Shape padding = n.Sizes("pads", 2 * count, 0);
  const std::string auto_pad = AutoPad(n);
  if (auto_pad != "NOTSET" && padding != Shape(padding.size(), 0)) {
    Fail("it has both \"pads\" and an \"auto_pad\" of %s", auto_pad);
  }
  for (int k = 0; k < count && auto_pad.starts_with("SAME"); ++k) {
    const Size total = SamePadding(x.shape()[2 + k], (taps[k] - 1) * dilation[k] + 1, strides[k]);
    padding[k] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    padding[count + k] = total - padding[k];
  }
  return {{"strides", strides}, {"dilation", dilation}, {"padding", padding}};
}

Shape TapsOf(NodeReader& n, Value x, Value w) {
  n.RequireRank(0, 3);
  if (w.rank() != x.rank())
    Fail("%s and the weight %s differ in rank", n.Describe(0), ToString(w.type()));
  const Shape taps = DropFirst(w.shape(), 2);
  const Shape declared = n.Has("kernel_shape") ? n.Sizes("kernel_shape", x.rank() - 2, 0) : taps;
  for (size_t k = 0; k < taps.size(); ++k) {
    n.RequireEqual(declared[k], taps[k], "\"kernel_shape\" is %s, but the weight is %s",
                   ToString(declared), ToString(w.type()));
  }
  return taps;
}

Value WithBias(Value y, Value bias) { return bias ? y + AlongChannels(bias, y) : y; }

Value ImportConv(NodeReader& n) { return Convolve(n, n.In(0), n.In(1), n.In(2)); }

// The window of the convolution that this undoes, so its "input" is the size of the result.
Window TransposedWindow(NodeReader& n, const Shape& taps) {
  const int count = static_cast<int>(taps.size());
  const Shape strides = n.Sizes("strides", count, 1);
  const Shape dilation = n.Sizes("dilations", count, 1);
  const Shape pads = n.Sizes("pads", 2 * count, 0);
  const Shape extra = n.Sizes("output_padding", count, 0);
  const std::string auto_pad = AutoPad(n);
  // Some exporters put the batch and the channels in front.
  const Shape asked = n.Has("output_shape") ? n.Sizes("output_shape") : Shape();
  if (!asked.empty() && std::ssize(asked) != count && std::ssize(asked) != count + 2)
    Fail("\"output_shape\" must have %d values", count);
  Window window;
  for (int k = 0; k < count; ++k) {
    n.RequireAtMost(1, Min(strides[k], dilation[k]), "its strides and dilations must be above 0");
    n.RequireAtMost(0, Min(Min(pads[k], pads[count + k]), extra[k]),
                    "its padding must not be negative");
    const Size& given = n.In(0).shape()[2 + k];
    const Size full = (given - 1) * strides[k] + (taps[k] - 1) * dilation[k] + 1 + extra[k];
    WindowAxis w{2 + k,           full - pads[k] - pads[count + k],
                 taps[k],         strides[k],
                 dilation[k],     pads[k],
                 pads[count + k], given};
    if (!asked.empty() || auto_pad.starts_with("SAME")) {
      w.input = asked.empty() ? Min(given * strides[k], full) : asked.end()[k - count];
      const Size total = Max(full - w.input, 0);
      w.pad_before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    n.RequireAtMost(1, w.input, "its padding leaves nothing of %s", n.Describe(0));
    window.push_back(w);
  }
  return window;
}

Value ImportConvTranspose(NodeReader& n) {
  const Value x = n.In(0);
  const Value w = n.In(1);
  const Window window = TransposedWindow(n, TapsOf(n, x, w));
  const int64_t groups = n.Int("group", 1);
  n.RequireEqual(x.shape()[1], w.shape()[0], "%s and %s differ in their input channels",
                 n.Describe(0), n.Describe(1));
  if (groups < 1) Fail("\"group\" must be above 0");
  n.RequireEqual(w.shape()[0] % groups, 0, "the channels of %s do not divide into %d groups",
                 n.Describe(0), groups);
  return WithBias(TransposedConv(x, w, window, groups), n.In(2));
}

Value ImportDeformConv(NodeReader& n) {
  if (n.In(0).rank() != 4) Unsupported("only two spatial axes are supported");
  Attrs attrs = WindowAttrs(n, n.In(0), TapsOf(n, n.In(0), n.In(1)));
  attrs["groups"] = n.Int("group", 1);
  attrs["deformable_groups"] = n.Int("offset_group", 1);
  return WithBias(Apply("masked_deformable_conv2d", {n.In(0), n.In(2), n.In(1), n.In(4)}, attrs),
                  n.In(3));
}

Values ImportCausalConv(NodeReader& n) {
  n.RequireRank(0, 3, 3);
  n.RequireRank(1, 3, 3);
  const Value x = n.In(0);
  const Size kept = n.In(1).shape()[2] - 1;
  n.RequireShape(3, Replace(x.shape(), 2, {kept}));
  const Value all = n.In(3) ? Concat({n.In(3), x}, 2) : PadAxis(x, 2, kept, 0);
  const Value y =
      WithBias(Apply("conv", {all, n.In(1)}, {{"groups", n.In(1).shape()[0]}}), n.In(2));
  const bool is_plain = n.Choice("activation", {"none", "silu", "swish"}) == "none";
  return {is_plain ? y : FindActivation("Swish")(y), SliceAxis(all, 2, x.shape()[2], kept)};
}

Attrs PoolAttrs(NodeReader& n, Value x) {
  n.RequireRank(0, 3);
  if (!n.Has("kernel_shape")) Fail("its attribute \"kernel_shape\" is missing");
  const Shape taps = n.Sizes("kernel_shape", x.rank() - 2, 0);
  Attrs attrs = WindowAttrs(n, x, taps);
  attrs["pool_size"] = taps;
  // With "auto_pad", the specification's sizes are the same in both modes.
  attrs["ceil_mode"] = n.Flag("ceil_mode") && AutoPad(n) == "NOTSET";
  return attrs;
}

Value ImportAveragePool(NodeReader& n) { return AveragePool(n, n.In(0)); }

Value ImportLpPool(NodeReader& n) {
  return LpNorm(n, [&](Value powers) {
    Attrs attrs = PoolAttrs(n, powers);
    const Shape pooled = Apply("avg_pool", {powers}, attrs).shape();
    // More padding in the place of the overhang of ceil_mode gives every window all its taps.
    auto& padding = std::get<Shape>(attrs["padding"]);
    const auto list = [&](const char* name) { return std::get<Shape>(attrs[name]); };
    const int count = powers.rank() - 2;
    for (int k = 0; k < count; ++k) {
      const Size end = (pooled[2 + k] - 1) * list("strides")[k] +
                       (list("pool_size")[k] - 1) * list("dilation")[k] + 1;
      padding[count + k] = Max(end - padding[k] - powers.shape()[2 + k], 0);
    }
    attrs["ceil_mode"] = false;
    attrs["count_include_pad"] = true;
    return Apply("avg_pool", {powers}, attrs) * SizeLike(powers, Product(list("pool_size")));
  });
}

// Row-major offsets in `shape`, as they would be with its spatial axes reversed.
Value ToColumnMajor(Value offsets, const Shape& shape) {
  const auto size = [&](const Size& value) { return SizeValue(offsets.graph(), value); };
  const int rank = static_cast<int>(shape.size());
  Value rest = offsets;
  Value within_plane = size(0);
  for (int axis = rank - 1; axis >= 2; --axis) {
    const Value extent = size(shape[axis]);
    const Value outer = rest / extent;
    const Value position = rest - outer * extent;
    within_plane = within_plane * extent + position;
    rest = outer;
  }
  return rest * size(ProductOf(shape, 2, rank)) + within_plane;
}

Values ImportMaxPool(NodeReader& n) {
  const Attrs attrs = PoolAttrs(n, n.In(0));
  const bool column_major = n.Flag("storage_order");
  const Value y = Apply("max_pool", n.inputs(), attrs);
  if (!n.Wants(1)) return {y};
  const Value offsets = Apply("max_pool_indices", n.inputs(), attrs);
  return {y, column_major ? ToColumnMajor(offsets, n.In(0).shape()) : offsets};
}

}  // namespace

Value Convolve(NodeReader& n, Value x, Value w, Value bias) {
  Attrs attrs = WindowAttrs(n, x, TapsOf(n, x, w));
  attrs["groups"] = n.Int("group", 1);
  return WithBias(Apply("conv", {x, w}, attrs), bias);
}

Value AveragePool(NodeReader& n, Value x) {
  Attrs attrs = PoolAttrs(n, x);
  attrs["count_include_pad"] = n.Flag("count_include_pad");
  return Apply("avg_pool", {x}, attrs);
}

OperatorRows WindowOperators() {
  return {
      {"AveragePool", 7, "X", "auto_pad kernel_shape pads strides count_include_pad",
       ImportAveragePool},
      {"AveragePool", 10, "X", "auto_pad kernel_shape pads strides count_include_pad ceil_mode",
       ImportAveragePool},
      {"AveragePool", 19, "X",
       "auto_pad kernel_shape pads strides count_include_pad ceil_mode dilations",
       ImportAveragePool},
      {"CausalConvWithState", 27, "input weight bias? past_state?", "activation", ImportCausalConv,
       2},
      {"Conv", 1, "X W B?", kConvAttributes, ImportConv},
      {"ConvTranspose", 1, "X W B?",
       "auto_pad kernel_shape pads strides dilations group output_padding output_shape",
       ImportConvTranspose},
      {"DeformConv", 19, "X W offset B? mask?",
       "kernel_shape pads strides dilations group offset_group", ImportDeformConv},
      {"LpPool", 2, "X", "auto_pad kernel_shape pads strides p", ImportLpPool},
      {"LpPool", 18, "X", "auto_pad kernel_shape pads strides p ceil_mode dilations", ImportLpPool},
      {"MaxPool", 1, "X", "auto_pad kernel_shape pads strides", ImportMaxPool},
      {"MaxPool", 8, "X", "auto_pad kernel_shape pads strides storage_order", ImportMaxPool, 2},
      {"MaxPool", 10, "X", "auto_pad kernel_shape pads strides storage_order ceil_mode dilations",
       ImportMaxPool, 2},
  };
}

}  // namespace ferry::onnx_import
