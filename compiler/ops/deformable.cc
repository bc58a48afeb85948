// Deformable convolution: each tap is sampled where an offset moves it, and a matrix product
// follows.

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

// One of the two rows or columns that a sample lies between.
struct Neighbour {
  Value position, weight, inside;
};

// `offsets` is [N, groups, 1, taps down, taps across, rows, columns], and `w` is axis 2 or 3 of x.
std::vector<Neighbour> Neighbours(Value offsets, const WindowAxis& w) {
  const auto multiples = [&](const Size& count, const Size& step, int axis) {
    Graph& graph = offsets.graph();
    return AlongAxis(Iota(graph, count, offsets.dtype()) * SizeValue(graph, step, offsets.dtype()),
                     axis, offsets.rank());
  };
  const auto size = [&](const Size& value) {
    return SizeValue(offsets.graph(), value, offsets.dtype());
  };
  const Value place = multiples(w.taps, w.dilation, w.axis + 1) +
                      multiples(w.output, w.stride, w.axis + 3) - size(w.pad_before) + offsets;
  const Value before = Apply("floor", {place});
  const auto neighbour = [&](Value position, Value weight) {
    const Value inside =
        Apply("logical_and", {Above(position, -1), Apply("less", {position, size(w.input)})});
    return Neighbour{Cast(OnlyWhere(inside, position), DType::kInt32), OnlyWhere(inside, weight),
                     inside};
  };
  return {neighbour(before, 1 - (place - before)), neighbour(before + 1, place - before)};
}

// [N, groups, C/groups, taps * pixels], with 0 for what lies outside the image.
Value Sample(Value x, Value offsets, const Window& window, int64_t groups) {
  const Shape places = {window[0].taps, window[1].taps, window[0].output, window[1].output};
  const Shape planes = {x.shape()[0], groups, x.shape()[1] / groups};
  const Value pairs =
      Reshape(offsets, {planes[0], groups, 1, places[0], places[1], 2, places[2], places[3]});
  const auto neighbours = [&](int k) {
    return Neighbours(Reshape(SliceAxis(pairs, 5, k, 1), Replace(pairs.shape(), 5, {})), window[k]);
  };
  const auto flat = [&](Value v) { return Reshape(v, {planes[0], groups, 1, Product(places)}); };
  const Value image = Reshape(x, Join(planes, {window[0].input * window[1].input}));
  const Value width = SizeValue(x.graph(), window[1].input, DType::kInt32);
  const std::vector<Neighbour> columns = neighbours(1);
  Value sum;
  for (const Neighbour& row : neighbours(0)) {
    for (const Neighbour& column : columns) {
      const Value sources = BroadcastTo(flat(row.position * width + column.position),
                                        Join(planes, {Product(places)}));
      const Value corner = OnlyWhere(flat(Apply("logical_and", {row.inside, column.inside})),
                                     Apply("gather_elements", {image, sources}, {{"axis", 3}}));
      const Value term = corner * flat(row.weight * column.weight);
      sum = sum ? sum + term : term;
    }
  }
  return sum;
}

Value Convolve(const Call& c) {
  const DType dtype = CommonType(c, Takes::kFloats);
  c.RequireRank(0, 4);
  c.RequireRank(2, 4);
  const Shape& x = c.In(0).shape;
  const Shape& w = c.In(2).shape;
  const int64_t groups = c.IntFrom("groups", 1);
  const int64_t moved = c.IntFrom("deformable_groups", 1);
  RequireChannels(c, x[1], /*weight=*/2, w, groups);
  c.RequireEqual(x[1] % moved, 0,
                 "\"deformable_groups\" is %d, which does not divide the channels of %s", moved,
                 c.Describe(0));
  const Window window = WindowOf(c, {2, 3}, DropFirst(w, 2));
  const Shape result = Replace(ShapeAfter(c, window), 1, {w[0]});
  RequireShape(c, 1, Replace(result, 1, {2 * moved * w[2] * w[3]}),
               absl::StrFormat("to suit %s and %s", c.Describe(0), c.Describe(2)));

  const Size depth = ProductOf(w, 1, 4);
  Value samples = Sample(Widen(c.Arg(0)), Widen(c.Arg(1)), window, moved);
  if (c.Has(3)) {
    RequireShape(c, 3, Replace(result, 1, {moved * w[2] * w[3]}), "to suit " + c.Describe(1));
    samples = samples * Reshape(Widen(c.Arg(3)), Replace(samples.shape(), 2, {1}));
  }
  const Value product =
      Apply("matmul", {Reshape(Widen(c.Arg(2)), {groups, w[0] / groups, depth}),
                       Reshape(samples, {x[0], groups, depth, result[2] * result[3]})});
  return Cast(Reshape(product, result), dtype);
}

Op Deformable(std::string name, std::string description) {
  return WindowOp(std::move(name), std::move(description))
      .Input("x")
      .Input("offset")
      .Input("w")
      .Attr("groups", 1)
      .Attr("deformable_groups", 1)
      .Pattern(Fusion::kFusableOutput)
      .Expand(Convolve);
}

}  // namespace

std::vector<OpDef> DeformableOps() {
  return {
      Deformable("deformable_conv2d",
                 "conv2d in NCHW, with each tap moved by `offset` [N, deformable_groups * taps * "
                 "2, H, W] and sampled bilinearly, as torchvision's deform_conv2d with no mask."),
      Deformable("masked_deformable_conv2d", "deformable_conv2d, with a factor for each sample.")
          .OptionalInput("mask")
          .Internal(),
  };
}

}  // namespace ferry
