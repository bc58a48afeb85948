// The generator of depthwise convolutions. One task makes one row of the result.

#include <algorithm>

#include "compiler/schedule/config.h"
#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/depthwise_tile.h"

namespace ferry::cpu {
namespace {

int64_t MostPixels(const Node& depthwise, const Target& target) {
  // The registers hold the sums, a row of taps and an input.
  const int64_t row_taps = depthwise.inputs[1].shape()[1].offset();
  const int64_t fit = std::max<int64_t>(target.vector_registers - row_taps - 2, 4);
  const int chosen = ConfigOf(depthwise).tile_rows;
  return std::min<int64_t>(fit, chosen > 0 ? chosen : 8);
}

void EmitRow(loop::Builder& b, const FusedKernel& fused, const Target& target, const Expr& image,
             const Expr& y) {
  const DepthwiseTile tile(fused, MostPixels(*fused.anchor(), target));
  const Size& channels = tile.shape()[3];
  const int lanes = target.Lanes(ComputeType(fused.anchor()->types[0].dtype));
  const DepthwiseTile::Row row = tile.LetRow(b, image, y);
  const auto for_tiles = [&](const Expr& begin, const Expr& end, DepthwiseTile::Place place) {
    b.For("tile", begin, end, [&](const Expr& i) {
      ForStrips(b, 0, channels, channels, lanes,
                [&](const Strip& strip) { tile.Emit(b, row, i * tile.pixels(), place, strip); });
    });
  };

  // Each border is usually one tile, whose conditions then fold away; but for the right one of a
  // symbolic width.
  using enum DepthwiseTile::Place;
  const WindowAxis& x = tile.across();
  const Size last_start = x.input + x.pad_before - 1 - (x.taps - 1) * x.dilation;
  const Size whole = Max((last_start / x.stride + 1) / tile.pixels(), 0);
  const Size left = CeilDiv(x.pad_before, x.stride * tile.pixels());
  b.For("tile", left,
        [&](const Expr& i) { b.If(i < whole, [&] { for_tiles(i, i + 1, kWhole); }); });
  for_tiles(left, whole, kInterior);
  for_tiles(whole, CeilDiv(x.output, tile.pixels()), kAnywhere);
}

}  // namespace

loop::Kernel GenerateDepthwise(const FusedKernel& fused, const Target& target) {
  const Shape& shape = fused.anchor()->types[0].shape;
  const Shape grid = {shape[0], shape[1]};
  const Expr task = loop::IndexVariable("task", Product(grid));
  const Index place = Unflatten(task, grid);
  loop::Builder b;
  EmitRow(b, fused, target, place[0], place[1]);
  return {fused.Name(), fused.buffers(), task, std::move(b).Finish()};
}

void EmitDepthwise(loop::Builder& b, const FusedKernel& fused, const Target& target,
                   const Band& band) {
  b.For("y", band.first, band.end,
        [&](const Expr& y) { EmitRow(b, fused, target, band.batch, y); });
}

}  // namespace ferry::cpu
