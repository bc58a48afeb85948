// The generator of depthwise convolutions. One thread makes one tile, and neighbouring threads take
// neighbouring channels.

#include <algorithm>

#include "compiler/schedule/config.h"
#include "compiler/schedule/depthwise_tile.h"
#include "compiler/schedule/gpu/generators.h"

namespace ferry::gpu {

loop::Kernel GenerateDepthwise(const FusedKernel& fused, const GpuTarget& gpu) {
  const int chosen = ConfigOf(*fused.anchor()).tile_rows;
  const DepthwiseTile tile(fused, chosen > 0 ? std::min(chosen, 2 * kLanes) : gpu.thread_tile / 2);
  const Shape& shape = tile.shape();
  const int lanes = shape[3] % kLanes == 0 ? kLanes : 1;
  const Shape grid = {shape[0], shape[1], CeilDiv(shape[2], tile.pixels()), shape[3] / lanes};
  const int threads = std::min(gpu.workgroup_size, 64);
  const Expr task = loop::IndexVariable("task", CeilDiv(Product(grid), threads));
  const Expr thread = loop::IndexVariable("thread", threads);

  loop::Builder b;
  const Expr id = task * threads + thread;
  b.If(id < Product(grid), [&] {
    const Index place = Unflatten(Min(id, Expr(Product(grid) - 1)), grid);
    const DepthwiseTile::Row row = tile.LetRow(b, place[0], place[1]);
    const Expr first_x = b.Let("tile", place[2]) * tile.pixels();
    const Strip channels{b.Let("channels", place[3]) * lanes, lanes, loop::Bool(true)};
    tile.Emit(b, row, first_x, DepthwiseTile::Place::kAnywhere, channels);
  });
  return {fused.Name(), fused.buffers(), task, std::move(b).Finish(), thread};
}

}  // namespace ferry::gpu
