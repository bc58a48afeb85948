// Winograd's convolution for 3x3 kernels. A tile of m outputs along one axis is A (G w * B x),
// where G evaluates the kernel as a polynomial at m + 2 points, and A and B are the transposes of
// evaluating and interpolating there.

#include <array>
#include <cmath>

#include "compiler/graph/builder.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

// Powers of two keep the matrices exact and their sums well conditioned. Infinity comes last.
constexpr std::array kPoints = {0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};

int TileSize(const Call& c) {
  const int64_t size = c.Int("tile_size");
  if (size != 2 && size != 4 && size != 6) Fail("\"tile_size\" is %d, but must be 2, 4 or 6", size);
  return static_cast<int>(size);
}

// The coefficients, lowest first, of the product of (x - p) over the first `count` points but one.
std::vector<double> Vanishing(int count, int except) {
  std::vector<double> product(count + 1);
  product[0] = 1;
  for (int p = 0; p < count; ++p) {
    for (int k = count; k >= 0 && p != except; --k)
      product[k] = (k > 0 ? product[k - 1] : 0) - (kPoints[p] * product[k]);
  }
  return product;
}

Value Matrix(Value like, int rows, int columns, const std::function<double(int, int)>& element) {
  std::vector<double> elements;
  for (int i = 0; i < rows * columns; ++i) elements.push_back(element(i / columns, i % columns));
  return like.graph().AddConstant(Tensor::FromDoubles(like.dtype(), {rows, columns}, elements));
}

// The term of this degree, of a polynomial with `terms`, at one of `points` points.
double Term(int point, int points, int degree, int terms) {
  if (point == points - 1) return degree == terms - 1 ? 1 : 0;
  return std::pow(kPoints[point], degree);
}

// Multiplies each of the first two axes of `x` by a matrix.
Value Transform(Value matrix, Value x) {
  const Size& rows = matrix.shape()[0];
  const Size& columns = matrix.shape()[1];
  const Shape rest = DropFirst(x.shape(), 2);
  const Value across = Apply("matmul", {matrix, Reshape(x, {columns, columns, Product(rest)})});
  return Reshape(Apply("matmul", {matrix, Reshape(across, {columns, rows * Product(rest)})}),
                 Join({rows, rows}, rest));
}

Value TransformWeights(const Call& c) {
  const DType dtype = CommonType(c, Takes::kFloats);
  c.RequireRank(0, 4);
  RequireShape(c, 0, {c.In(0).shape[0], c.In(0).shape[1], 3, 3}, "with 3x3 taps");
  const int points = TileSize(c) + 2;
  const Value w = Widen(c.Arg(0));
  const Value evaluate = Matrix(w, points, 3, [&](int point, int degree) {
    double scale = 1;
    for (int p = 0; p < points - 1 && point < points - 1; ++p)
      scale *= p == point ? 1 : kPoints[point] - kPoints[p];
    return Term(point, points, degree, 3) / scale;
  });
  return Cast(Transform(evaluate, Transpose(w, {2, 3, 0, 1})), dtype);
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

  const Value interpolate =
      Matrix(x, points, points, [&](int point, int k) { return Vanishing(points - 1, point)[k]; });
  const Value evaluate =
      Matrix(x, size, points, [&](int k, int point) { return Term(point, points, k, size); });
  const Value tiles = Transform(interpolate, CutIntoTiles(x, window, size));
  const Shape grid = DropFirst(tiles.shape(), 3);
  const Value products = Apply(
      "matmul", {Widen(c.Arg(1)), Reshape(tiles, {points, points, x.shape()[1], Product(grid)})});
  const Value y =
      Transpose(Transform(evaluate, Reshape(products, Join({points, points, outputs}, grid))),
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
