// The generator of matrix products and convolutions. One task makes a block of rows by one panel of
// columns, and the block's part of the left operand stays in L2 from one panel to the next.

#include <algorithm>

#include "compiler/schedule/config.h"
#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/cpu/product_loops.h"
#include "compiler/schedule/cpu/tile.h"
#include "compiler/schedule/reductions.h"

namespace ferry::cpu {
namespace {

// Tiles in one block. Fewer would read the panels too often, and more would leave threads waiting
// for the last.
constexpr int64_t kMinBlockTiles = 4;
constexpr int64_t kMaxBlockTiles = 20;
// Their sums may lie on the stack.
constexpr int64_t kMaxBlockRows = 256;
constexpr int64_t kLeastChunkDepth = 320;
// Enough for threads to share evenly.
constexpr int64_t kFewestTasks = 12;

int TileRows(const MatrixProduct& p, const Config& config, const Target& target) {
  const int64_t columns =
      std::min<int64_t>(ExtentOf(p.column).constant().value_or(p.panel_width), p.panel_width);
  const int vectors = static_cast<int>(CeilDiv(columns, target.Lanes(p.sum.dtype())).offset());
  const Target own = ForFormat(target, p.format);
  return std::max(config.tile_rows > 0 ? std::min(config.tile_rows, RowsThatFit(own, vectors))
                                       : BestTileRows(own, vectors),
                  1);
}

int64_t BlockTiles(const MatrixProduct& p, const Config& config, const Target& target,
                   int tile_rows) {
  if (config.block_tiles > 0)
    return std::min<int64_t>(config.block_tiles, kMaxBlockRows / tile_rows);
  // The taps of a convolution read the same input many times over.
  const Shape depth = p.depth.Extents();
  const int64_t row_bytes =
      (depth.empty() ? 1 : depth.back().constant().value_or(256)) * ByteWidth(p.sum.dtype());
  int64_t tiles = std::min(target.l2_bytes / 2 / (row_bytes * tile_rows), kMaxBlockTiles);
  const Size work = ExtentOf(p.batch) * CeilDiv(ExtentOf(p.row), tile_rows) *
                    CeilDiv(ExtentOf(p.column), p.panel_width);
  if (work.constant()) tiles = std::min(tiles, CeilDiv(work, kFewestTasks).offset());
  return std::max(tiles, kMinBlockTiles);
}

int64_t ChunkDepth(const MatrixProduct& p, const Config& config, const Target& target) {
  if (config.chunk_depth > 0) return config.chunk_depth;
  // If L1 holds too few steps of the panel to repay storing the sums, the chunk stays in L2.
  const int64_t step_bytes =
      int64_t{p.panel_width} * ByteWidth(p.sum.dtype()) / p.format.codes_per_word();
  const int64_t in_l1 = target.l1_bytes * 3 / 4 / step_bytes;
  return in_l1 >= kLeastChunkDepth ? in_l1
                                   : std::max(target.l2_bytes / 4 / step_bytes, kLeastChunkDepth);
}

// The groups of a convolution share the cache lines of its input and result, which may matter more
// than reading each group's weights once.
bool BlocksComeFirst(const FusedKernel& fused, const MatrixProduct& p) {
  return fused.anchor()->Is("packed_conv") &&
         ProvablyAtMost(ExtentOf(p.column) * ByteWidth(p.sum.dtype()), 128);
}

}  // namespace

loop::Kernel GenerateContraction(const FusedKernel& fused, const Target& target) {
  const MatrixProduct p = AsMatrixProduct(fused);
  const Config config = ConfigOf(*fused.anchor());
  const Size rows = ExtentOf(p.row);
  const int tile_rows = static_cast<int>(EvenStep(rows, TileRows(p, config, target)));
  const int64_t most_tiles = BlockTiles(p, config, target, tile_rows);
  const Size tiles = CeilDiv(rows, tile_rows);
  // With an even count, each of two threads keeps the same rows from one layer to the next.
  Size blocks = CeilDiv(tiles, most_tiles);
  if (blocks.constant() > 1 && tiles.offset() >= (blocks.offset() + 1) * kMinBlockTiles)
    blocks = blocks + blocks % 2;
  const Size block_tiles = CeilDiv(tiles, blocks);

  const int block_axis = BlocksComeFirst(fused, p) ? 0 : 1;
  Shape grid = {blocks, ExtentOf(p.batch), CeilDiv(ExtentOf(p.column), p.panel_width)};
  std::swap(grid[0], grid[block_axis]);
  const Expr task = loop::IndexVariable("task", Product(grid));
  const Index place = Unflatten(task, grid);

  loop::Builder b;
  const Expr first_tile = b.Let("first_tile", place[block_axis] * block_tiles);
  const Expr end_tile = b.Let("end_tile", Min(first_tile + block_tiles, Expr(tiles)));
  ProductLoops::Block block = {.batch = b.Let("batch", place[1 - block_axis]),
                               .first_row = first_tile * tile_rows,
                               .most_rows = most_tiles * tile_rows,
                               .tiles = block_tiles};
  if (rows.constant()) {
    const EvenTiles even(rows.offset(), tile_rows);
    block.first_row = even.FirstRow(first_tile);
    block.for_tiles = [&, even](const TileVisitor& visit) {
      even.For(b, 0, first_tile, end_tile, visit);
    };
  } else {
    block.for_tiles = [&](const TileVisitor& visit) {
      const Expr end_row = Min(end_tile * tile_rows, Expr(rows));
      b.If(block.first_row < end_row,
           [&] { ForTilesOfAnyRows(b, block.first_row, end_row, tile_rows, visit); });
    };
  }
  ProductLoops(b, fused, p, target, ChunkDepth(p, config, target))
      .Emit(block, b.Let("panel", place[2]));
  return {absl::StrFormat("%s_%dx%d", fused.Name(), tile_rows, p.panel_width), fused.buffers(),
          task, std::move(b).Finish()};
}

void EmitContraction(loop::Builder& b, const FusedKernel& fused, const Target& target,
                     const Band& band) {
  const MatrixProduct p = AsMatrixProduct(fused);
  const int most_rows = TileRows(p, ConfigOf(*fused.anchor()), target);
  // A convolution's batches are its groups, and each of those has all the rows.
  const bool has_own_batch = fused.anchor()->Is("packed_matmul") && ExtentOf(p.batch) != 1;
  const Expr origin = has_own_batch ? Expr(0) : band.batch * band.lines.count;
  const Size& width = band.lines.rows;
  const auto emit = [&](const MatrixProduct& product, const Size& rows, const Expr& first,
                        const Expr& end) {
    ProductLoops::Block block = {.tiles = CeilDiv(rows, most_rows)};
    block.for_tiles = [&](const TileVisitor& visit) {
      if (rows.constant() && (end - first).size() == rows) {
        const EvenTiles even(rows.offset(), most_rows);
        return even.For(b, first, 0, even.count(), visit);
      }
      ForTilesOfAnyRows(b, first, end, static_cast<int>(EvenStep(rows, most_rows)), visit);
    };
    b.For("group", has_own_batch ? Size(1) : ExtentOf(p.batch), [&](const Expr& group) {
      block.batch = has_own_batch ? band.batch : group;
      b.For("panel", CeilDiv(ExtentOf(p.column), p.panel_width), [&](const Expr& panel) {
        ProductLoops(b, fused, product, target, /*chunk_depth=*/0).Emit(block, panel);
      });
    });
  };

  // Within one line, a window's place needs no division and a known width no spare kind of tile.
  const bool divides = !PartsOf(p.left(), loop::Opcode::kDiv).empty();
  if (width.constant() ? width.offset() < most_rows * (divides ? 1 : 2) : !divides)
    return emit(p, width * band.most, (origin + band.first) * width, (origin + band.end) * width);
  b.For("line", origin + band.first, origin + band.end,
        [&](const Expr& line) { emit(p.RowsFrom(line * width, width), width, 0, width); });
}

}  // namespace ferry::cpu
