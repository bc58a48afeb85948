#include "compiler/ops/winograd_steps.h"

#include "compiler/loop/rewrite.h"
#include "compiler/ops/registry.h"

namespace ferry {
namespace {

using loop::Opcode;

// For tiles of 4, points this near 1 in size lose about a third as much as 1 and 2 do, and still
// have products that float32 holds exactly.
std::vector<double> Points(int tile_size) {
  if (tile_size == 2) return {0, 1, -1};
  return {0, 0.625, -0.625, 1.5, -1.5};
}

Expr Coefficient(const Coefficients& matrix, const Expr& row, const Expr& column) {
  Expr found = loop::Constant(DType::kFloat32, 0);
  for (int i = 0; i < std::ssize(matrix); ++i) {
    for (int j = 0; j < std::ssize(matrix[i]); ++j) {
      found = Select(Equal(row, i) & Equal(column, j),
                     loop::Constant(DType::kFloat32, matrix[i][j]), found);
    }
  }
  return found;
}

// Row i and column j of a square of elements, multiplied by the matrix on both sides.
Expr Transformed(const Coefficients& matrix, const Expr& i, const Expr& j,
                 const std::function<Expr(const Expr&, const Expr&)>& element) {
  const int64_t side = std::ssize(matrix[0]);
  return Reduce(Opcode::kAdd, side, [&](const Expr& l) {
    return Coefficient(matrix, j, l) * Reduce(Opcode::kAdd, side, [&](const Expr& k) {
             return Coefficient(matrix, i, k) * element(k, l);
           });
  });
}

Op Step(std::string name, std::string description) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .RequiredAttr("tile_size", AttrKind::kSize)
      .RequiredAttr("pixels", AttrKind::kSizes)
      .Internal()
      .Pattern(Fusion::kFusableOutput);
}

OpDef WinogradInput() {
  return Step("winograd_input",
              "[N, H, W, C] as transformed tiles [1, tiles, points * C], for a result of `pixels` "
              "[N, H, W]. `padding` is that above and to the left.")
      .RequiredAttr("padding", AttrKind::kSizes)
      .Type([](const Call& c) {
        const WinogradTiles t = TilesOf(c);
        c.RequireEqual(t.grid[0], t.image[0], "\"pixels\" does not suit %s", c.Describe(0));
        return TensorType{DType::kFloat32,
                          {1, Product(t.grid), t.channels * t.points() * t.points()}};
      })
      .Compute([](const Call& c, const Index& i) {
        const WinogradTiles t = TilesOf(c);
        const Index point = Unflatten(i[2], {t.points(), t.points(), t.channels});
        return Transformed(InputMatrix(t.size), point[0], point[1],
                           [&](const Expr& k, const Expr& l) {
                             return t.InputPixel(Unflatten(i[1], t.grid), k, l, point[2], c.In(0));
                           });
      });
}

OpDef WinogradOutput() {
  return Step("winograd_output", "Tiles [1, tiles, points * C] transformed back, to [N, H, W, C].")
      .Type([](const Call& c) {
        const WinogradTiles t = TilesOf(c);
        c.RequireEqual(Product(c.In(0).shape),
                       Product(t.grid) * t.points() * t.points() * t.channels,
                       "\"pixels\" does not suit %s", c.Describe(0));
        if (c.In(0).shape[0] != 1 || c.In(0).shape[2] != t.channels * t.points() * t.points())
          Fail("%s does not hold tiles", c.Describe(0));
        Shape shape = c.Sizes("pixels");
        shape.push_back(t.channels);
        return TensorType{DType::kFloat32, shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const WinogradTiles t = TilesOf(c);
        const Expr tile = loop::Flatten({i[0], i[1] / t.size, i[2] / t.size}, t.grid);
        return Transformed(OutputMatrix(t.size), i[1] % t.size, i[2] % t.size,
                           [&](const Expr& k, const Expr& l) {
                             return c.In(0)({0, tile, (k * t.points() + l) * t.channels + i[3]});
                           });
      });
}

}  // namespace

Coefficients WeightMatrix(int tile_size) { return WeightMatrix(Points(tile_size)); }
Coefficients InputMatrix(int tile_size) { return InputMatrix(Points(tile_size)); }
Coefficients OutputMatrix(int tile_size) { return OutputMatrix(Points(tile_size)); }

Expr WinogradTiles::InputPixel(const Index& place, const Expr& i, const Expr& j,
                               const Expr& channel,
                               const std::function<Expr(const Index&)>& load) const {
  const Expr y = place[1] * size + i - padding[0];
  const Expr x = place[2] * size + j - padding[1];
  return IfThenElse(((y >= 0) & (y < image[1])) & ((x >= 0) & (x < image[2])),
                    load({place[0], y, x, channel}), 0);
}

WinogradTiles TilesOf(const Call& c) {
  const bool is_input = c.node().Is("winograd_input");
  c.RequireRank(0, is_input ? 4 : 3);
  const int64_t size = c.Int("tile_size");
  if (size != 2 && size != 4) Fail("\"tile_size\" is %d, but must be 2 or 4", size);
  if (c.In(0).dtype != DType::kFloat32) Fail("%s must be float32", c.Describe(0));
  const Shape pixels = c.Sizes("pixels", 3, 0);
  WinogradTiles tiles = {.size = static_cast<int>(size),
                         .grid = {pixels[0], CeilDiv(pixels[1], size), CeilDiv(pixels[2], size)},
                         .channels = c.In(0).shape.back()};
  if (is_input) {
    tiles.image = c.In(0).shape;
    tiles.padding = c.Sizes("padding", 2, 0);
  } else {
    tiles.channels = tiles.channels / (tiles.points() * tiles.points());
  }
  return tiles;
}

std::vector<OpDef> WinogradStepOps() { return {WinogradInput(), WinogradOutput()}; }

}  // namespace ferry
