// The generator of depthwise convolutions. One task makes one row of the result.

#include <algorithm>

#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/depthwise_tile.h"

namespace ferry::cpu {

loop::Kernel GenerateDepthwise(const FusedKernel& fused, const Target& target) {
  // The registers hold the sums, a row of taps and an input.
  const int64_t row_taps = fused.anchor()->inputs[1].shape()[1].offset();
  const DepthwiseTile tile(fused,
                           std::clamp<int64_t>(target.vector_registers - row_taps - 2, 4, 8));
  const Shape grid = {tile.shape()[0], tile.shape()[1]};
  const Size& channels = tile.shape()[3];
  const int lanes = target.Lanes(ComputeType(fused.anchor()->types[0].dtype));

  loop::Builder b;
  const Expr task = loop::IndexVariable("task", Product(grid));
  const Index place = Unflatten(task, grid);
  const DepthwiseTile::Row row = tile.LetRow(b, place[0], place[1]);
  const auto for_tiles = [&](const Size& begin, const Size& end, bool interior) {
    b.For("tile", begin, end, [&](const Expr& i) {
      ForStrips(b, 0, channels, channels, lanes,
                [&](const Strip& strip) { tile.Emit(b, row, i * tile.pixels(), interior, strip); });
    });
  };

  // With a known width, each border is usually one tile, whose conditions then fold away.
  const WindowAxis& x = tile.across();
  const Size tiles = CeilDiv(x.output, tile.pixels());
  const Size last_start = x.input + x.pad_before - 1 - (x.taps - 1) * x.dilation;
  const Size begin = Min(CeilDiv(x.pad_before, x.stride * tile.pixels()), tiles);
  const Size end = Max((last_start / x.stride + 1) / tile.pixels(), begin);
  for_tiles(0, begin, /*interior=*/false);
  for_tiles(begin, end, /*interior=*/true);
  for_tiles(end, tiles, /*interior=*/false);
  return {fused.Name(), fused.buffers(), task, std::move(b).Finish()};
}

}  // namespace ferry::cpu
