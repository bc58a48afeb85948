// Operators that write into a copy of a tensor at places that come from data.

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/indexing.h"
#include "compiler/ops/indexing.h"

namespace ferry::onnx_import {
namespace {

Value Scatter(std::string_view op, NodeReader& n, const Values& inputs, int axis) {
  const std::string reduction = n.Choice("reduction", {"none", "add", "mul", "min", "max"});
  return Apply(op, inputs, {{"axis", axis}, {"reduction", reduction}});
}

Value ImportScatterElements(NodeReader& n) {
  return Scatter("scatter_elements", n, n.inputs(), n.Axis("axis", n.In(0).rank(), 0));
}

Value ImportScatterND(NodeReader& n) {
  const auto [rows, offsets] = RowsAndOffsets(n, 0);
  n.RequireShape(2, Replace(rows.shape(), 0, offsets.shape()));
  return Reshape(Scatter("scatter", n, {rows, offsets, n.In(2)}, 0), n.In(0).shape());
}

// Each place of the cache looks for its own update, so all are written at once.
Value ImportTensorScatter(NodeReader& n) {
  const Value cache = n.In(0);
  const int axis = n.Axis("axis", cache.rank(), -2);
  if (axis == 0) Fail("\"axis\" cannot be that of the batch");
  n.RequireRank(1, cache.rank(), cache.rank());
  const Size& length = cache.shape()[axis];
  const Size& count = n.In(1).shape()[axis];
  n.RequireShape(1, Replace(cache.shape(), axis, {count}));
  n.RequireShape(2, {cache.shape()[0]});
  n.RequireAtMost(count, length, "%s does not fit in %s", n.Describe(1), n.Describe(0));
  const bool circular = n.Choice("mode", {"linear", "circular"}) == "circular";
  if (count == 0) return cache;

  Value starts = n.In(2) ? Int64(n.In(2)) : SizeValue(n.graph(), 0);
  const auto wrapped = [&](Value v) {
    return FromFront(Apply("mod", {v, SizeLike(v, length)}), length);
  };
  if (!circular)
    starts = CheckIndices(starts, length - count + 1,
                          "a write index is out of range for " + n.Describe(0));
  Value sources = IotaLike(starts, length, axis, cache.rank()) - AlongAxis(starts, 0, cache.rank());
  if (circular) sources = wrapped(sources);
  const Value written = And(Above(sources, -1), Less(sources, SizeLike(sources, count)));
  const Value places = BroadcastTo(OnlyWhere(written, sources), cache.shape());
  return Where(written, Apply("gather_elements", {n.In(1), places}, {{"axis", axis}}), cache);
}

Value ImportMaxUnpool(NodeReader& n) {
  const Value x = n.In(0);
  n.RequireRank(0, 3);
  n.RequireShape(1, x.shape());
  const int count = x.rank() - 2;
  if (!n.Has("kernel_shape")) Fail("its attribute \"kernel_shape\" is missing");
  const Shape taps = n.Sizes("kernel_shape", count, 1);
  const Shape strides = n.Sizes("strides", count, 1);
  const Shape pads = n.Sizes("pads", 2 * count, 0);
  Shape shape = x.shape();
  for (int k = 0; k < count; ++k)
    shape[2 + k] = (shape[2 + k] - 1) * strides[k] + taps[k] - pads[k] - pads[count + k];
  const Shape asked = n.Has("output_shape") ? n.Sizes("output_shape", x.rank(), 0) : shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    // ONNX's evaluator takes the indices to be in the first shape, and ONNX Runtime in the second.
    const std::string problem = absl::StrFormat(
        "an \"output_shape\" other than %s is not supported, as runtimes disagree on its meaning",
        ToString(shape));
    if ((asked[axis] - shape[axis]).constant().value_or(0) != 0) Unsupported("%s", problem);
    n.RequireEqual(asked[axis], shape[axis], "%s", problem);
  }
  const Value places =
      CheckIndices(n.In(1), Product(shape), "an index is out of range for the result");
  return Reshape(
      Scatter("scatter", n, {Zeros(n.graph(), {x.dtype(), {Product(shape)}}), places, x}, 0),
      shape);
}

Value ImportCol2Im(NodeReader& n) {
  n.RequireRank(0, 3, 3);
  const Value x = n.In(0);
  const Shape image = n.Sizes("image_shape");
  const int count = static_cast<int>(image.size());
  const Shape taps = n.Sizes("block_shape", count, 1);
  const Shape strides = n.Sizes("strides", count, 1);
  const Shape dilations = n.Sizes("dilations", count, 1);
  const Shape pads = n.Sizes("pads", 2 * count, 0);
  // The offset in the padded image of each tap of each block.
  Value offsets = SizeValue(n.graph(), 0);
  Shape padded;
  Shape blocks;
  for (int k = 0; k < count; ++k) {
    n.RequireAtMost(1, Min(strides[k], dilations[k]), "its strides and dilations must be above 0");
    padded.push_back(image[k] + pads[k] + pads[count + k]);
    blocks.push_back((padded[k] - (taps[k] - 1) * dilations[k] - 1) / strides[k] + 1);
    offsets = offsets * SizeLike(offsets, padded[k]) +
              IotaLike(offsets, taps[k], k, 2 * count) * SizeLike(offsets, dilations[k]) +
              IotaLike(offsets, blocks[k], count + k, 2 * count) * SizeLike(offsets, strides[k]);
  }
  const Shape planes = {x.shape()[0], x.shape()[1] / Product(taps)};
  n.RequireShape(0, {planes[0], planes[1] * Product(taps), Product(blocks)});
  const Value zeros = Zeros(n.graph(), {x.dtype(), Join(planes, {Product(padded)})});
  const Values inputs = {zeros, offsets, Reshape(x, Join(planes, offsets.shape()))};
  Value y = Reshape(Apply("scatter", inputs, {{"axis", 2}}), Join(planes, padded));
  for (int k = 0; k < count; ++k) y = SliceAxis(y, 2 + k, pads[k], image[k]);
  return y;
}

}  // namespace

OperatorRows ScatterOperators() {
  constexpr std::string_view kInputs = "data indices updates";
  return {
      {"Col2Im", 18, "input $image_shape $block_shape", "dilations pads strides", ImportCol2Im},
      {"MaxUnpool", 9, "X I $output_shape?", "kernel_shape pads strides", ImportMaxUnpool},
      {"Scatter", 9, kInputs, "axis", ImportScatterElements},
      {"ScatterElements", 11, kInputs, "axis", ImportScatterElements},
      {"ScatterElements", 16, kInputs, "axis reduction", ImportScatterElements},
      {"ScatterND", 11, kInputs, "", ImportScatterND},
      {"ScatterND", 16, kInputs, "reduction", ImportScatterND},
      {"TensorScatter", 24, "past_cache update write_indices?", "axis mode", ImportTensorScatter},
  };
}

}  // namespace ferry::onnx_import
