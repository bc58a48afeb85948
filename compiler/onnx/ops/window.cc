// Convolutions and pools.

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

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

// The strides, dilation and padding of a window over the axes of the first input from 2 on.
Attrs WindowAttrs(NodeReader& n, const Shape& taps) {
  const int count = static_cast<int>(taps.size());
  const Shape strides = n.Sizes("strides", count, 1);
  const Shape dilation = n.Sizes("dilations", count, 1);
  Shape padding = n.Sizes("pads", 2 * count, 0);
  const std::string auto_pad = AutoPad(n);
  if (auto_pad != "NOTSET" && padding != Shape(padding.size(), 0)) {
    Fail("it has both \"pads\" and an \"auto_pad\" of %s", auto_pad);
  }
  for (int k = 0; k < count && auto_pad.starts_with("SAME"); ++k) {
    const Size total =
        SamePadding(n.In(0).shape()[2 + k], (taps[k] - 1) * dilation[k] + 1, strides[k]);
    padding[k] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    padding[count + k] = total - padding[k];
  }
  return {{"strides", strides}, {"dilation", dilation}, {"padding", padding}};
}

Value ImportConv(NodeReader& n) {
  n.RequireRank(0, 3);
  const Value x = n.In(0);
  const Value w = n.In(1);
  if (w.rank() != x.rank()) Fail("%s and %s differ in rank", n.Describe(0), n.Describe(1));
  const Shape taps(w.shape().begin() + 2, w.shape().end());
  if (n.Has("kernel_shape")) {
    const Shape declared = n.Sizes("kernel_shape", x.rank() - 2, 0);
    for (size_t k = 0; k < taps.size(); ++k) {
      n.RequireEqual(declared[k], taps[k], "\"kernel_shape\" is %s, but the weight is %s",
                     ToString(declared), n.Describe(1));
    }
  }
  Attrs attrs = WindowAttrs(n, taps);
  attrs["groups"] = n.Int("group", 1);
  const Value y = Apply("conv", {x, w}, attrs);
  return n.In(2) ? y + AlongChannels(n.In(2), y) : y;
}

Attrs PoolAttrs(NodeReader& n) {
  n.RequireRank(0, 3);
  if (!n.Has("kernel_shape")) Fail("its attribute \"kernel_shape\" is missing");
  const Shape taps = n.Sizes("kernel_shape", n.In(0).rank() - 2, 0);
  Attrs attrs = WindowAttrs(n, taps);
  attrs["pool_size"] = taps;
  // With "auto_pad", the specification's sizes are the same in both modes.
  attrs["ceil_mode"] = n.Flag("ceil_mode") && AutoPad(n) == "NOTSET";
  return attrs;
}

Value ImportAveragePool(NodeReader& n) {
  Attrs attrs = PoolAttrs(n);
  attrs["count_include_pad"] = n.Flag("count_include_pad");
  return Apply("avg_pool", n.inputs(), attrs);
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
  const Attrs attrs = PoolAttrs(n);
  const bool column_major = n.Flag("storage_order");
  const Value y = Apply("max_pool", n.inputs(), attrs);
  if (!n.Wants(1)) return {y};
  const Value offsets = Apply("max_pool_indices", n.inputs(), attrs);
  return {y, column_major ? ToColumnMajor(offsets, n.In(0).shape()) : offsets};
}

}  // namespace

OperatorRows WindowOperators() {
  return {
      {"AveragePool", 7, "X", "auto_pad kernel_shape pads strides count_include_pad",
       ImportAveragePool},
      {"AveragePool", 10, "X", "auto_pad kernel_shape pads strides count_include_pad ceil_mode",
       ImportAveragePool},
      {"AveragePool", 19, "X",
       "auto_pad kernel_shape pads strides count_include_pad ceil_mode dilations",
       ImportAveragePool},
      {"Conv", 1, "X W B?", "auto_pad kernel_shape pads strides dilations group", ImportConv},
      {"MaxPool", 1, "X", "auto_pad kernel_shape pads strides", ImportMaxPool},
      {"MaxPool", 8, "X", "auto_pad kernel_shape pads strides storage_order", ImportMaxPool, 2},
      {"MaxPool", 10, "X", "auto_pad kernel_shape pads strides storage_order ceil_mode dilations",
       ImportMaxPool, 2},
  };
}

}  // namespace ferry::onnx_import
