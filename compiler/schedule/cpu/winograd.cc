// The generator of Winograd's two transforms. One task takes one tile, a vector of channels at a
// time, through the matrix along each of its axes.

#include "compiler/ops/winograd_steps.h"
#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/strips.h"

namespace ferry::cpu {
namespace {

using Exprs = std::vector<Expr>;

Exprs Multiply(loop::Builder& b, const Coefficients& matrix, const Exprs& x) {
  Exprs products;
  for (const std::vector<double>& row : matrix) {
    Expr sum;
    // From the last, whose factor is most often 1.
    for (size_t k = x.size(); k-- > 0;) {
      if (row[k] == 0) continue;
      const Expr factor = loop::Constant(x[k].dtype(), row[k]);
      if (!sum.defined()) {
        sum = row[k] == 1 ? x[k] : x[k] * factor;
      } else {
        sum = row[k] == 1 ? sum + x[k] : MulAdd(x[k], factor, sum);
      }
    }
    products.push_back(b.Let("sum", sum));
  }
  return products;
}

// Multiplies a square of elements by the matrix on both sides, and stores the result row by row.
void Transform(loop::Builder& b, const Coefficients& matrix,
               const std::function<Expr(int, int)>& load,
               const std::function<void(int, int, const Expr&)>& store) {
  const int side = static_cast<int>(matrix[0].size());
  std::vector<Exprs> rows(matrix.size());
  for (int j = 0; j < side; ++j) {
    Exprs column;
    for (int i = 0; i < side; ++i) column.push_back(b.Let("element", load(i, j)));
    for (size_t i = 0; const Expr& sum : Multiply(b, matrix, column)) rows[i++].push_back(sum);
  }
  for (int i = 0; i < std::ssize(rows); ++i) {
    for (int j = 0; const Expr& sum : Multiply(b, matrix, rows[i])) store(i, j++, sum);
  }
}

void EmitTile(loop::Builder& b, const FusedKernel& fused, const Target& target, const Expr& tile) {
  const Node& node = *fused.anchor();
  const WinogradTiles tiles = TilesOf(Call(node));
  const Shape& shape = node.types[0].shape;
  Index place = Unflatten(tile, tiles.grid);
  for (Expr& i : place) i = b.Let("place", i);

  const int lanes = target.Lanes(DType::kFloat32);
  ForStrips(b, 0, tiles.channels, tiles.channels, lanes, [&](const Strip& strip) {
    const auto in_tile = [&](int i, int j) -> Index {
      return {0, tile, tiles.channels * (i * tiles.points() + j) + strip.position()};
    };
    const auto load = [&](const Index& at) { return fused.Element(node.inputs[0], at); };
    // The tail is built with bounds on its indices, which lets its broadcasts simplify.
    const Index any = loop::IndexOver(shape);
    const Expr element = loop::Variable("element", {DType::kFloat32});
    const Expr tail = fused.Tail(Flatten(any, shape), element);
    const auto store = [&](const Index& at, const Expr& value) {
      loop::Bindings here = {{element, value}};
      for (size_t axis = 0; axis < at.size(); ++axis) here.emplace_back(any[axis], at[axis]);
      b.Store(fused.output(), Flatten(at, shape), strip.Masked(Substitute(tail, here)), strip.mask);
    };

    if (node.Is("winograd_input")) {
      const auto pixel = [&](int i, int j) {
        return strip.Masked(tiles.InputPixel(place, i, j, strip.position(), load));
      };
      Transform(b, InputMatrix(tiles.size), pixel,
                [&](int i, int j, const Expr& value) { store(in_tile(i, j), value); });
      return;
    }
    const auto store_pixel = [&](int i, int j, const Expr& value) {
      const Index at = {place[0], place[1] * tiles.size + i, place[2] * tiles.size + j,
                        strip.position()};
      const auto inside = [&](int axis, int k) {
        return k == 0 || shape[axis] % tiles.size == 0 ? loop::Bool(true) : at[axis] < shape[axis];
      };
      b.If(inside(1, i) & inside(2, j), [&] { store(at, value); });
    };
    Transform(
        b, OutputMatrix(tiles.size),
        [&](int i, int j) { return strip.Masked(load(in_tile(i, j))); }, store_pixel);
  });
}

}  // namespace

loop::Kernel GenerateWinograd(const FusedKernel& fused, const Target& target) {
  const Expr task = loop::IndexVariable("task", Product(TilesOf(Call(*fused.anchor())).grid));
  loop::Builder b;
  EmitTile(b, fused, target, task);
  return {fused.Name(), fused.buffers(), task, std::move(b).Finish()};
}

void EmitWinograd(loop::Builder& b, const FusedKernel& fused, const Target& target,
                  const Band& band) {
  b.For("tile", band.first, band.end, [&](const Expr& tile) { EmitTile(b, fused, target, tile); });
}

}  // namespace ferry::cpu
