// The generator of matrix products and convolutions. One task makes a block of rows by one panel of
// columns:
//
//   for each chunk of the depth      the chunk's part of the panel stays in L1
//     for each tile of rows          the block's part of the left operand stays in L2
//       for each step of the chunk   the tile's sums stay in registers
//   for each row                     the fused tail, on sums that are still in L1
//
// The left operand is read where it lies. While the tiles work through one chunk, each prefetches
// its share of the next, which follows in memory, so weights stream in behind the arithmetic.

#include <algorithm>
#include <bit>

#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/cpu/tile.h"
#include "compiler/schedule/product.h"
#include "compiler/schedule/strips.h"

namespace ferry::cpu {
namespace {

constexpr int kUnroll = 4;
constexpr int kCacheLineBytes = 64;
// Tiles in one block. Fewer would read the panels too often, and more would outgrow L1 with their
// sums.
constexpr int64_t kMinBlockTiles = 4;
constexpr int64_t kMaxBlockTiles = 16;
// Enough for threads to share evenly.
constexpr int64_t kFewestTasks = 12;

struct Config {
  int tile_rows;
  // The most in one block.
  int64_t block_tiles;
  // The most steps of depth in one chunk.
  int64_t chunk_depth;
};

Config ChooseConfig(const MatrixProduct& p, const Target& target) {
  const int bytes = ByteWidth(p.sum.dtype());
  const int most_rows = MaxTileRows(target, p.panel_width / target.Lanes(p.sum.dtype()));
  const int tile_rows = static_cast<int>(EvenStep(ExtentOf(p.row), most_rows));
  // The taps of a convolution read the same input many times over.
  const Shape depth = p.depth.Extents();
  const int64_t row_bytes = (depth.empty() ? 1 : depth.back().constant().value_or(256)) * bytes;
  int64_t block_tiles = std::min(target.l2_bytes / 2 / (row_bytes * tile_rows), kMaxBlockTiles);
  const Size work = ExtentOf(p.batch) * CeilDiv(ExtentOf(p.row), tile_rows) *
                    CeilDiv(ExtentOf(p.column), p.panel_width);
  if (work.constant()) block_tiles = std::min(block_tiles, CeilDiv(work, kFewestTasks).offset());
  return {tile_rows, std::max(block_tiles, kMinBlockTiles),
          std::max<int64_t>(target.l1_bytes * 3 / 4 / (p.panel_width * bytes), 192)};
}

class Generator {
 public:
  Generator(const FusedKernel& fused, const Target& target)
      : fused_(fused),
        p_(AsMatrixProduct(fused)),
        config_(ChooseConfig(p_, target)),
        lanes_(target.Lanes(p_.sum.dtype())),
        left_lanes_(LeftLanes(target, p_.sum.dtype())),
        rows_(ExtentOf(p_.row)),
        tiles_(CeilDiv(rows_, config_.tile_rows)),
        blocks_(CeilDiv(tiles_, config_.block_tiles)),
        block_tiles_(CeilDiv(tiles_, blocks_)),
        depth_(p_.depth.Extents()),
        chunks_(Split(depth_, static_cast<int>(depth_.size()), config_.chunk_depth, kUnroll)) {}

  loop::Kernel Generate() && {
    const Size columns = ExtentOf(p_.column);
    const Size rest = columns % p_.panel_width;
    const Shape grid = {ExtentOf(p_.batch), blocks_, CeilDiv(columns, p_.panel_width)};
    const Expr task = loop::IndexVariable("task", Product(grid));
    const Index place = Unflatten(task, grid);
    batch_ = b_.Let("batch", place[0]);
    first_tile_ = b_.Let("first_tile", place[1] * block_tiles_);
    end_tile_ = b_.Let("end_tile", Min(first_tile_ + block_tiles_, Expr(tiles_)));
    panel_ = b_.Let("panel", place[2]);
    sums_ = b_.Allocate("sums", p_.sum.dtype(),
                        config_.block_tiles * config_.tile_rows * p_.panel_width);

    const Expr whole = rest == 0 ? loop::Bool(true) : panel_ < columns / p_.panel_width;
    if (rest.constant()) {
      b_.If(whole, [&] { Block(p_.panel_width); }, [&] { Block(static_cast<int>(rest.offset())); });
    } else {
      Multiply(p_.panel_width / lanes_);
      b_.If(whole, [&] { Finish(p_.panel_width); }, [&] { Finish(rest); });
    }
    return {absl::StrFormat("%s_%dx%d", fused_.Name(), config_.tile_rows, p_.panel_width),
            fused_.buffers(), task, std::move(b_).Finish()};
  }

 private:
  void Block(int columns) {
    Multiply((columns + lanes_ - 1) / lanes_);
    Finish(columns);
  }

  // With a known count of rows, the last few tiles are each one row short, which is faster than one
  // very short tile. Otherwise the last tile repeats the last row.
  Size FullTiles() const {
    return rows_.constant() ? rows_ - tiles_ * (config_.tile_rows - 1) : rows_ / config_.tile_rows;
  }
  Expr FirstRow(const Expr& tile) const {
    const Expr row = tile * config_.tile_rows;
    return rows_.constant() ? row - Max(tile - FullTiles(), 0) : Min(row, Expr(rows_));
  }

  void Multiply(int vectors) {
    const int rows = config_.tile_rows;
    // Even a product with no depth must clear its sums.
    const Size chunk_count = Max(Product(chunks_.pieces), 1);
    b_.For("chunk", chunk_count, [&](const Expr& chunk) {
      ahead_ = b_.Declare("ahead", PanelRow(ChunkStart(chunk)) + ChunkElements());
      const Expr short_from = b_.Let("short_from", Clamp(FullTiles(), first_tile_, end_tile_));
      const bool all_full = FullTiles() == tiles_;
      b_.For("tile", first_tile_, all_full ? end_tile_ : short_from,
             [&](const Expr& tile) { Tile(chunk, tile * rows, rows, vectors, false); });
      if (all_full) return;
      b_.For("tile", short_from, end_tile_, [&](const Expr& tile) {
        if (rows_.constant()) {
          Tile(chunk, tile * (rows - 1) + FullTiles(), rows - 1, vectors, false);
          return;
        }
        b_.If(
            rows_ - tile * rows <= rows / 2,
            [&] { Tile(chunk, tile * rows, rows / 2, vectors, true); },
            [&] { Tile(chunk, tile * rows, rows - 1, vectors, true); });
      });
    });
  }

  Index ChunkStart(const Expr& chunk) const {
    Index start;
    for (int axis = 0; axis < std::ssize(depth_); ++axis) {
      start.push_back(chunks_.Begin(axis, Unflatten(chunk, chunks_.pieces)));
    }
    return start;
  }

  Size ChunkElements() const {
    if (depth_.empty()) return p_.panel_width;
    return Min(chunks_.step, depth_[chunks_.axis]) *
           Product({depth_.begin() + chunks_.axis + 1, depth_.end()}) * p_.panel_width;
  }

  Expr PanelRow(const Index& depth) const {
    return Substitute(p_.panel_row(), p_.At(batch_, depth)) + panel_ * p_.panel_stride;
  }

  Expr SumOffset(const Expr& row, int column) const {
    return (row - FirstRow(first_tile_)) * p_.panel_width + column;
  }

  // Adds one chunk to the sums of one tile.
  void Tile(const Expr& chunk, const Expr& first_row, int rows, int vectors, bool may_overhang) {
    std::vector<Expr> left;
    std::vector<Expr> sums;
    const auto offset = [&](int r, int v) {
      return SumOffset(first_row + r, v * lanes_) + loop::Lane(lanes_);
    };
    for (int r = 0; r < rows; ++r) {
      const Expr row = may_overhang ? Min(first_row + r, Expr(rows_ - 1)) : first_row + r;
      left.push_back(Substitute(p_.left(), {{p_.row, row}}));
      for (int v = 0; v < vectors; ++v) {
        sums.push_back(b_.Declare("sum", Load(sums_, offset(r, v), chunk > 0), lanes_));
      }
    }
    ForDepth(Unflatten(chunk, chunks_.pieces), {},
             [&](const Index& depth, int steps) { MultiplyAdd(left, sums, depth, steps); });
    for (int r = 0; r < rows; ++r) {
      for (int v = 0; v < vectors; ++v) b_.Store(sums_, offset(r, v), sums[r * vectors + v]);
    }
  }

  // Takes `steps` steps along the last axis of depth. Each row's elements for them all are loaded
  // as one vector.
  void MultiplyAdd(const std::vector<Expr>& left, const std::vector<Expr>& sums, const Index& depth,
                   int steps) {
    const auto further = [&](const Expr& distance) {
      Index moved = depth;
      if (!moved.empty()) moved.back() = moved.back() + distance;
      return moved;
    };
    const int vectors = static_cast<int>(sums.size() / left.size());
    std::vector<Expr> elements;
    for (int step = 0; step < steps; ++step) {
      const Expr panel_row = PanelRow(further(step)) + loop::Lane(lanes_);
      std::vector<Expr> right;
      right.reserve(vectors);
      for (int v = 0; v < vectors; ++v) {
        right.push_back(
            b_.Let("right", Cast(p_.sum.dtype(), Load(p_.panels, panel_row + v * lanes_))));
      }
      for (size_t r = 0; r < left.size(); ++r) {
        if (step == 0) {
          elements.push_back(
              b_.Let("left", Substitute(left[r], p_.At(batch_, further(loop::Lane(steps))))));
        }
        for (int v = 0; v < vectors; ++v) {
          const Expr& sum = sums[r * vectors + v];
          b_.Assign(sum, MulAdd(LaneOf(elements[r], step), right[v], sum));
        }
      }
    }
  }

  // Covers the rest of a chunk, inside the loops at `outer`, with calls of `take`.
  void ForDepth(const Index& chunk, const Index& outer,
                const std::function<void(const Index& depth, int steps)>& take) {
    const int axis = static_cast<int>(outer.size());
    const auto at = [&](const Expr& k) {
      Index depth = outer;
      depth.push_back(k);
      return depth;
    };
    const auto inside = [&](const Expr& k) { ForDepth(chunk, at(k), take); };
    if (axis == std::ssize(depth_)) {
      take(outer, 1);
      return;
    }
    const Size& extent = depth_[axis];
    const Expr begin = chunks_.Begin(axis, chunk);
    const Expr end = chunks_.End(axis, chunk, extent);
    if (axis + 1 < std::ssize(depth_)) {
      b_.For("k", begin, end, inside);
      return;
    }
    b_.For("k", begin / kUnroll, end / kUnroll, [&](const Expr& k) {
      PrefetchAhead();
      for (int u = 0; u < kUnroll; u += left_lanes_) take(at(k * kUnroll + u), left_lanes_);
    });
    const Size rest = extent % kUnroll;
    if (!rest.constant()) {
      b_.For("k", end / kUnroll * kUnroll, end, inside);
    } else if (rest != 0) {
      b_.If(Equal(end, extent), [&] {
        for (int u = 0; u < rest.offset(); ++u) inside(extent - rest + u);
      });
    }
  }

  // Moves through the next chunk just fast enough to cover it by the block's last tile.
  void PrefetchAhead() {
    const int64_t line = kCacheLineBytes / ByteWidth(p_.panels->dtype);
    const int64_t tiles = block_tiles_.constant().value_or(config_.block_tiles / 2);
    const int64_t step = (int64_t{kUnroll} * p_.panel_width + tiles - 1) / tiles;
    for (int64_t at = 0; at < step; at += line) b_.Prefetch(p_.panels, ahead_ + at);
    b_.Assign(ahead_, ahead_ + step);
  }

  // Applies the fused tail to the block's sums, and stores the result.
  void Finish(const Size& columns) {
    b_.For("row", FirstRow(first_tile_), FirstRow(end_tile_), [&](const Expr& row) {
      const auto finish = [&](const Strip& strip) {
        const loop::Bindings here = {{p_.batch, batch_},
                                     {p_.row, row},
                                     {p_.column, panel_ * p_.panel_width + strip.position()},
                                     {p_.sum, Load(sums_, SumOffset(row, 0) + strip.position())}};
        b_.Store(fused_.output(), Substitute(p_.offset, here),
                 strip.Masked(Substitute(p_.result, here)), strip.mask);
      };
      // Known columns are done at once, so that their long chains of arithmetic overlap.
      const int lanes =
          columns.constant() ? static_cast<int>(std::bit_ceil<unsigned>(p_.panel_width)) : lanes_;
      ForStrips(b_, 0, columns, columns, lanes, finish);
    });
  }

  const FusedKernel& fused_;
  const MatrixProduct p_;
  const Config config_;
  const int lanes_, left_lanes_;
  const Size rows_, tiles_, blocks_, block_tiles_;
  const Shape depth_;
  const Partition chunks_;

  loop::Builder b_;
  // The task's place.
  Expr batch_, first_tile_, end_tile_, panel_;
  loop::Buffer sums_;
  // The next element of the panels to prefetch.
  Expr ahead_;
};

}  // namespace

loop::Kernel GenerateContraction(const FusedKernel& fused, const Target& target) {
  return Generator(fused, target).Generate();
}

}  // namespace ferry::cpu
