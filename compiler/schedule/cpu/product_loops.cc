#include "compiler/schedule/cpu/product_loops.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/loop/words.h"
#include "compiler/schedule/cpu/tile.h"
#include "compiler/schedule/reductions.h"
#include "compiler/schedule/strips.h"

namespace ferry::cpu {
namespace {

using loop::Lane;
using loop::Opcode;

constexpr int kCacheLineBytes = 64;
// The fewest in a block of symbolic size for which prefetching keeps up.
constexpr int64_t kFewTiles = 3;
constexpr int kMaxLightOperations = 12;

Index Further(Index depth, int steps) {
  if (!depth.empty()) depth.back() = depth.back() + steps;
  return depth;
}

bool IsLight(const MatrixProduct& p) {
  int operations = 0;
  Walk(p.result, [&](const Expr& part) {
    const bool is_math = part.opcode() >= Opcode::kSqrt && part.opcode() <= Opcode::kPow;
    if (is_math) operations += kMaxLightOperations;
    if (!part.type().is_index && !part->args.empty()) ++operations;
  });
  return operations <= kMaxLightOperations && !Gathers(p.result, p.column);
}

}  // namespace

EvenTiles::EvenTiles(int64_t rows, int most_rows)
    : count_(CeilDiv(rows, most_rows).offset()),
      rows_(static_cast<int>(EvenStep(rows, most_rows))),
      full_(rows - (count_ * (rows_ - 1))) {}

Expr EvenTiles::FirstRow(const Expr& tile) const { return tile * rows_ - Max(tile - full_, 0); }

void EvenTiles::For(loop::Builder& b, const Expr& origin, const Expr& first, const Expr& end,
                    const TileVisitor& visit) const {
  const Expr short_from = full_ == count_ ? end : b.Let("short_from", Clamp(full_, first, end));
  b.For("tile", first, short_from, [&](const Expr& i) { visit({origin + i * rows_, rows_}); });
  b.For("tile", short_from, end,
        [&](const Expr& i) { visit({origin + i * (rows_ - 1) + full_, rows_ - 1}); });
}

void ForTilesOfAnyRows(loop::Builder& b, const Expr& first, const Expr& end, int tile_rows,
                       const TileVisitor& visit) {
  if (tile_rows == 1) return b.For("tile", first, end, [&](const Expr& row) { visit({row, 1}); });
  // As EvenTiles. Only a few rows are too few for that, and then the last tile overhangs.
  const int short_rows = tile_rows - 1;
  const int half = tile_rows / 2;
  const Expr rows = b.Let("rows", end - first);
  const Expr full =
      b.Let("full_tiles", Max(rows - (rows + short_rows) / tile_rows * short_rows, 0));
  b.For("tile", full, [&](const Expr& i) { visit({first + i * tile_rows, tile_rows}); });
  const Expr rest = b.Let("rest", first + full * tile_rows);
  const Expr shorts = b.Let("short_tiles", (end - rest - half + short_rows - 1) / short_rows);
  b.For("tile", shorts,
        [&](const Expr& i) { visit({rest + i * short_rows, short_rows, end - 1}); });
  const Expr last = b.Let("last", rest + Max(shorts, 0) * short_rows);
  b.If(last < end, [&] { visit({last, half, end - 1}); });
}

ProductLoops::ProductLoops(loop::Builder& b, const FusedKernel& fused, const MatrixProduct& product,
                           const Target& target, int64_t chunk_depth)
    : b_(b),
      fused_(fused),
      p_(product),
      lanes_(target.Lanes(p_.sum.dtype())),
      left_lanes_(LeftLanes(ForFormat(target, p_.format), p_.sum.dtype())),
      in_matrices_(p_.format.kind == PanelFormat::Kind::kSignedBytes &&
                   target.integer_dot == IntegerDot::kMatrices),
      depth_(p_.depth.Extents()),
      // With no limit, even a symbolic depth is one chunk.
      chunks_(chunk_depth == 0
                  ? Partition()
                  : Split(depth_, static_cast<int>(depth_.size()), chunk_depth, p_.grain())),
      chunk_count_(Max(Product(chunks_.pieces), 1)),
      tail_is_light_(IsLight(p_)) {}

void ProductLoops::Emit(const Block& block, const Expr& panel) {
  block_ = &block;
  panel_ = panel;
  sums_ = b_.Allocate(
      "sums", p_.sum.dtype(),
      (chunk_count_ == 1 ? kMaxTileRows : block.most_rows + kMaxTileRows) * p_.panel_width);
  const Size columns = ExtentOf(p_.column);
  const Size rest = columns % p_.panel_width;
  const Expr is_whole = rest == 0 ? loop::Bool(true) : panel_ < columns / p_.panel_width;
  if (!rest.constant()) {
    // A short sequence would otherwise cost as much as a whole panel.
    return b_.If(
        is_whole | (Expr(rest) > lanes_) | loop::Bool(p_.panel_width == lanes_),
        [&] { EmitColumns(rest, p_.panel_width); }, [&] { EmitColumns(rest, lanes_); });
  }
  b_.If(
      is_whole, [&] { EmitColumns(p_.panel_width, p_.panel_width); },
      [&] { EmitColumns(rest, rest.offset()); });
}

// Multiplies `width` columns. A symbolic count is that of the last panel, if it is not whole.
void ProductLoops::EmitColumns(const Size& columns, int64_t width) {
  vectors_ = VectorsAcross(lanes_, p_.sum.dtype(), width);
  Size chunk_elements = p_.panel_stride;
  if (chunk_count_ != 1) {
    chunk_elements = Min(chunks_.step, depth_[chunks_.axis]) *
                     Product({depth_.begin() + chunks_.axis + 1, depth_.end()}) * p_.panel_width /
                     p_.format.codes_per_word();
  }
  b_.For("chunk", chunk_count_, [&](const Expr& chunk) {
    Index start;
    for (int axis = 0; axis < std::ssize(depth_); ++axis) {
      start.push_back(chunks_.Begin(axis, Unflatten(chunk, chunks_.pieces)));
    }
    ahead_ = b_.Declare("ahead", PanelRow(start) + chunk_elements);
    block_->for_tiles([&](const Tile& tile) { EmitTile(chunk, tile, columns); });
  });
}

// Adds one chunk to the sums of one tile.
void ProductLoops::EmitTile(const Expr& chunk, const Tile& tile, const Size& columns) {
  const int vectors = static_cast<int>(vectors_.size());
  const auto offset = [&](int i) {
    return SumOffset(tile, tile.first_row + i / vectors,
                     i % vectors * lanes_ + Lane(vectors_[i % vectors]));
  };
  const Expr is_last = chunk + 1 >= chunk_count_;
  std::vector<Expr> left;
  for (int r = 0; r < tile.rows; ++r) {
    const Expr row = tile.first_row + r;
    left.push_back(
        Substitute(p_.left(), {{p_.row, tile.last_row.defined() ? Min(row, tile.last_row) : row}}));
  }
  std::vector<Expr> sums;
  for (int i = 0; i < tile.rows * vectors; ++i) {
    sums.push_back(b_.Declare("sum", Load(sums_, offset(i), chunk > 0), vectors_[i % vectors]));
  }
  ForDepth(Unflatten(chunk, chunks_.pieces), {}, {left, sums});

  const int width = std::reduce(vectors_.begin(), vectors_.end());
  const Expr is_whole = columns.constant() ? loop::Bool(columns == width)
                                           : loop::Bool(width == p_.panel_width) &
                                                 (panel_ < ExtentOf(p_.column) / width);
  const auto through_memory = [&] {
    for (int i = 0; i < std::ssize(sums); ++i) b_.Store(sums_, offset(i), sums[i]);
    b_.If(is_last, [&] {
      if (columns.constant()) return FinishFromMemory(tile, columns);
      b_.If(
          is_whole & loop::Bool(!tail_is_light_), [&] { FinishFromMemory(tile, p_.panel_width); },
          [&] { FinishFromMemory(tile, columns); });
    });
  };
  b_.If(
      is_last & is_whole & loop::Bool(tail_is_light_), [&] { FinishFromRegisters(tile, sums); },
      through_memory);
}

Expr ProductLoops::Right(const Index& depth, int vector) const {
  return p_.Right(block_->batch, depth, panel_, vector * lanes_ + Lane(vectors_[vector]));
}

// Takes `steps` steps along the last axis of depth. Each row's elements for them all are loaded as
// one vector.
void ProductLoops::MultiplyAdd(const Registers& tile, const Index& depth, int steps) {
  const size_t vectors = vectors_.size();
  const size_t paired = steps > 1 ? PairedRows(tile) : 0;
  std::vector<Expr> elements;
  std::vector<Expr> last_right;
  for (int step = 0; step < steps; ++step) {
    std::vector<Expr> right(vectors);
    for (int v = 0; v < std::ssize(right); ++v)
      right[v] = b_.Let("right", Right(Further(depth, step), v));
    for (size_t r = 0; r < tile.left.size(); ++r) {
      if (step == 0)
        elements.push_back(b_.Let("left", p_.Left(tile.left[r], block_->batch, depth, steps)));
      for (size_t v = 0; v < vectors; ++v) {
        const Expr& sum = tile.sums[(r * vectors) + v];
        if (r >= paired) {
          b_.Assign(sum, p_.format.MultiplyAdd(LaneOf(elements[r], step), right[v], sum));
        } else if (step % 2 == 1) {
          const Expr rows = Zip(elements[r & ~1U], elements[r | 1U], 2, step / 2);
          const Expr columns = Zip(last_right[v], right[v], 1, static_cast<int>(r % 2));
          b_.Assign(sum, Apply(Opcode::kDotMatrix, {rows, columns, sum}));
        }
      }
    }
    last_right = right;
  }
}

// Takes `steps` steps together for each sum in turn.
void ProductLoops::MultiplyAddAll(const Registers& tile, const Index& depth, int steps) {
  const auto for_steps = [&](const auto& operand) {
    std::vector<Expr> operands(steps);
    for (int step = 0; step < steps; ++step) operands[step] = operand(Further(depth, step));
    return operands;
  };
  for (size_t i = 0; i < tile.sums.size(); ++i) {
    const int v = static_cast<int>(i % vectors_.size());
    const auto left = [&](const Index& at) {
      return p_.Left(tile.left[i / vectors_.size()], block_->batch, at, 1);
    };
    const auto right = [&](const Index& at) { return Right(at, v); };
    b_.Assign(tile.sums[i],
              p_.format.MultiplyAddAll(for_steps(left), for_steps(right), tile.sums[i]));
  }
}

// The rows that kDotMatrix takes, two at a time and two steps at a time.
size_t ProductLoops::PairedRows(const Registers& tile) const {
  return in_matrices_ ? tile.left.size() / 2 * 2 : 0;
}

// Turns the sums of two rows by four columns into two squares, or back again.
void ProductLoops::ZipSums(const Registers& tile) {
  const size_t vectors = vectors_.size();
  for (size_t i = 0; i < PairedRows(tile) * vectors; ++i) {
    if (i / vectors % 2 == 1) continue;
    const Expr& upper = tile.sums[i];
    const Expr& lower = tile.sums[i + vectors];
    const Expr first = b_.Let("square", Zip(upper, lower, 2, 0));
    b_.Assign(lower, Zip(upper, lower, 2, 1));
    b_.Assign(upper, first);
  }
}

// Covers the rest of a chunk, inside the loops at `outer`.
void ProductLoops::ForDepth(const Index& chunk, const Index& outer, const Registers& tile) {
  const int axis = static_cast<int>(outer.size());
  if (axis == std::ssize(depth_)) return MultiplyAdd(tile, outer, 1);
  const int grain = p_.grain();
  const auto at = [&](const Expr& k) {
    Index depth = outer;
    depth.push_back(k);
    return depth;
  };
  const auto inside = [&](const Expr& k) { ForDepth(chunk, at(k), tile); };
  const Size& extent = depth_[axis];
  const Expr begin = chunks_.Begin(axis, chunk);
  const Expr end = chunks_.End(axis, chunk, extent);
  if (axis + 1 < std::ssize(depth_)) return b_.For("k", begin, end, inside);

  // With more rows, scaling each weight once costs less than scaling each sum.
  const bool together = p_.format.counts_bits() ||
                        (p_.format.kind == PanelFormat::Kind::kCodes && tile.left.size() <= 2);
  ZipSums(tile);
  // Within one part of a concat, the choice among the parts folds away.
  Expr from = begin / grain;
  for (size_t part = 0; part <= p_.seams.size(); ++part) {
    const bool is_last = part == p_.seams.size();
    const Expr seam = is_last ? end / grain : p_.seams[part] / grain;
    b_.For("k", from, Min(end / grain, seam), [&](const Expr& k) {
      PrefetchPanel();
      if (together) return MultiplyAddAll(tile, at(k * grain), grain);
      // Were these unrolled, LLVM would regroup each sum's additions, and then spill the sums.
      if (p_.format.kind == PanelFormat::Kind::kPairs)
        return b_.For("step", grain, [&](const Expr& u) { inside(k * grain + u); });
      for (int u = 0; u < grain; u += left_lanes_)
        MultiplyAdd(tile, at(k * grain + u), left_lanes_);
    });
    from = Max(begin / grain, seam);
  }
  ZipSums(tile);
  const Size rest = extent % grain;
  if (!rest.constant()) {
    b_.For("k", end / grain * grain, end, inside);
  } else if (rest != 0) {
    b_.If(Equal(end, extent), [&] {
      if (together) return MultiplyAddAll(tile, at(extent - rest), static_cast<int>(rest.offset()));
      for (int u = 0; u < rest.offset(); ++u) inside(extent - rest + u);
    });
  }
}

// Moves through the next chunk just fast enough to cover it by the block's last tile.
void ProductLoops::PrefetchPanel() {
  const int64_t line = kCacheLineBytes / ByteWidth(p_.panels->dtype);
  // In one grain, with its share of any scales.
  const int64_t many = std::max<int64_t>(p_.format.block, 1) * p_.grain();
  const Size elements =
      CeilDiv(p_.format.RowsFor(many * p_.format.group()) * p_.panel_width * p_.grain(), many);
  const auto step = [&](const Size& tiles) { return CeilDiv(elements, Max(tiles, 1)); };
  // If the tiles turn out to be many, each line is just named several times.
  const int64_t most = step(block_->tiles.constant().value_or(kFewTiles)).offset();
  for (int64_t at = 0; at < most; at += line) b_.Prefetch(p_.panels, ahead_ + at);
  b_.Assign(ahead_, ahead_ + Min(step(block_->tiles), most));
}

void ProductLoops::FinishFromRegisters(const Tile& tile, const std::vector<Expr>& sums) {
  for (int r = 0; r < tile.rows; ++r) {
    const Expr row = tile.first_row + r;
    b_.If(r > 0 && tile.last_row.defined() ? row <= tile.last_row : loop::Bool(true), [&] {
      for (int v = 0; v < std::ssize(vectors_); ++v) {
        loop::Bindings here = At(row, v * lanes_ + Lane(vectors_[v]));
        here.emplace_back(p_.sum, sums[(r * vectors_.size()) + v]);
        b_.Store(fused_.output(), Substitute(p_.offset, here), Substitute(p_.result, here));
      }
    });
  }
}

void ProductLoops::FinishFromMemory(const Tile& tile, const Size& columns) {
  Expr end = tile.first_row + tile.rows;
  if (tile.last_row.defined()) end = Min(end, tile.last_row + 1);
  b_.For("row", tile.first_row, end, [&](const Expr& row) {
    // Known columns are done at once, so that their long chains of arithmetic overlap.
    const int lanes =
        columns.constant() ? static_cast<int>(std::bit_ceil<unsigned>(p_.panel_width)) : lanes_;
    ForStrips(b_, 0, columns, columns, lanes, [&](const Strip& strip) {
      loop::Bindings here = At(row, strip.position());
      here.emplace_back(p_.sum, Load(sums_, SumOffset(tile, row, strip.position())));
      b_.Store(fused_.output(), Substitute(p_.offset, here),
               strip.Masked(Substitute(p_.result, here)), strip.mask);
    });
  });
}

Expr ProductLoops::PanelRow(const Index& depth) const {
  return Substitute(p_.panel_row(), p_.At(block_->batch, depth)) + panel_ * p_.panel_stride;
}

Expr ProductLoops::SumOffset(const Tile& tile, const Expr& row, const Expr& column) const {
  return (row - (chunk_count_ == 1 ? tile.first_row : block_->first_row)) * p_.panel_width + column;
}

// The column is within the panel.
loop::Bindings ProductLoops::At(const Expr& row, const Expr& column) const {
  return {{p_.batch, block_->batch}, {p_.row, row}, {p_.column, panel_ * p_.panel_width + column}};
}

}  // namespace ferry::cpu
