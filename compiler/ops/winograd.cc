// The operators by which a model asks for Winograd's convolution itself.

#include <array>

#include "compiler/graph/builder.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"
#include "compiler/ops/winograd_matrices.h"

namespace ferry {
namespace {

// Powers of two keep the matrices exact and their sums well conditioned. Infinity comes last.
constexpr std::array kPoints = {0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};

int TileSize(const Call& c) {
  const int64_t size = c.Int("tile_size");
  if (size != 2 && size != 4 && size != 6) Fail("\"tile_size\" is %d, but must be 2, 4 or 6", size);
  return static_cast<int>(size);
}

std::span<const double> Points(const Call& c) { return std::span(kPoints).first(TileSize(c) + 1); }

Value TransformWeights(const Call& c) {
  const DType dtype = CommonType(c, Takes::kFloats);
  c.RequireRank(0, 4);
  RequireShape(c, 0, {c.In(0).shape[0], c.In(0).shape[1], 3, 3}, "with 3x3 taps");
  const Value w = Transpose(Widen(c.Arg(0)), {2, 3, 0, 1});
  return Cast(TransformAxes(WeightMatrix(Points(c)), w), dtype);
}

// [N, C, H, W] as overlapping tiles: [points, points, C, N, tiles down, tiles across].
Value CutIntoTiles(Value x, const Window& window, int size) {
  for (const WindowAxis& w : {window[1], window[0]}) {
    const Size tiles = CeilDiv(w.output, size);
    const Value starts = Iota(x.graph(), tiles) * size;
    x = PadAxis(x, w.axis, w.pad_before, tiles * size - w.output + w.pad_after);
    x = Gather(x, AlongAxis(Iota(x.graph(), size + 2), 0, 2) + starts, w.axis);
  }
  return Transpose(x, {2, 4, 1, 0, 3, 5});
}

Value Convolve(const Call& c, Value x) {
  const int size = TileSize(c);
  const int points = size + 2;
  c.RequireRank(1, 4);
  const Size& outputs = c.In(1).shape[2];
  RequireShape(c, 1, {points, points, outputs, x.shape()[1]},
               absl::StrFormat("for a \"tile_size\" of %d and %s", size, c.Describe(0)));
  RequireNoNegativeSize(c, "padding");
  const Shape padding = c.Sizes("padding", 4, 0);
  Window window;
  for (int k = 0; k < 2; ++k) {
    const Size& input = x.shape()[2 + k];
    window.push_back({2 + k, input, 3, 1, 1, padding[k], padding[2 + k],
                      input + padding[k] + padding[2 + k] - 2});
    c.RequireAtMost(1, window[k].output, "a window of 3 does not fit %s with its padding",
                    c.Describe(0));
  }

  const Value tiles = TransformAxes(InputMatrix(Points(c)), CutIntoTiles(x, window, size));
  const Shape grid = DropFirst(tiles.shape(), 3);
  const Value products = Apply(
      "matmul", {Widen(c.Arg(1)), Reshape(tiles, {points, points, x.shape()[1], Product(grid)})});
  const Value y = Transpose(TransformAxes(OutputMatrix(Points(c)),
                                          Reshape(products, Join({points, points, outputs}, grid))),
                            {3, 2, 4, 0, 5, 1});
  return Apply("slice", {Reshape(y, {grid[0], outputs, grid[1] * size, grid[2] * size})},
               {{"shape", Shape{grid[0], outputs, window[0].output, window[1].output}}});
}

}  // namespace

std::vector<OpDef> WinogradOps() {
  return {
      Op("winograd_weight_transform",
         "w [O, I, 3, 3] as conv2d_winograd takes it: [tile_size + 2, tile_size + 2, O, I].")
          .Input("w")
          .RequiredAttr("tile_size", AttrKind::kSize)
          .Pattern(Fusion::kFusableOutput)
          .Expand(TransformWeights),
      Op("conv2d_winograd", "conv2d with 3x3 taps and a stride of 1, in output tiles of 2, 4 or 6.")
          .Input("x")
          .Input("transformed")
          .RequiredAttr("tile_size", AttrKind::kSize)
          .Attr("padding", Shape())
          .Attr("layout", "NCHW")
          .Pattern(Fusion::kFusableOutput)
          .Expand([](const Call& c) {
            const DType dtype = CommonType(c, Takes::kFloats);
            return InChannelsFirst(c, DataLayout(c, 2, 2),
                                   [&](Value x) { return Cast(Convolve(c, Widen(x)), dtype); });
          }),
  };
}

}  // namespace ferry
