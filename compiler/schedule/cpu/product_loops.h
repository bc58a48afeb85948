// The loops that multiply a block of rows by one panel of columns:
//
//   for each chunk of the depth      the chunk's part of the panel stays in cache
//     for each tile of rows
//       for each step of the chunk   the tile's sums stay in registers
//       after the last chunk, the fused tail
//
// The left operand is read where it lies. While the tiles work through one chunk, each prefetches
// its share of the next, which follows in memory, so weights stream in behind the arithmetic.

#pragma once

#include <functional>
#include <vector>

#include "compiler/loop/builder.h"
#include "compiler/schedule/product.h"
#include "compiler/target/target.h"

namespace ferry::cpu {

struct Tile {
  Expr first_row;
  int rows;
  // If it is defined the tile may overhang, and the rows beyond this one repeat it.
  Expr last_row;
};
using TileVisitor = std::function<void(const Tile&)>;

// A known count of rows in tiles of one size, but for the last few, which are each one row short.
// That is faster than one very short tile.
class EvenTiles {
 public:
  EvenTiles(int64_t rows, int most_rows);

  int64_t count() const { return count_; }
  int rows() const { return rows_; }
  Expr FirstRow(const Expr& tile) const;
  // Visits those from `first` up to `end`, with their rows counted from `origin`.
  void For(loop::Builder& b, const Expr& origin, const Expr& first, const Expr& end,
           const TileVisitor& visit) const;

 private:
  int64_t count_;
  int rows_;
  int64_t full_;
};

// Covers any rows from `first` up to `end`, of which there must be some.
void ForTilesOfAnyRows(loop::Builder& b, const Expr& first, const Expr& end, int tile_rows,
                       const TileVisitor& visit);

class ProductLoops {
 public:
  struct Block {
    Expr batch, first_row;
    // A bound on its rows, which only a depth of several chunks needs, and about its count of
    // tiles.
    int64_t most_rows;
    Size tiles;
    std::function<void(const TileVisitor&)> for_tiles;
  };

  ProductLoops(loop::Builder& b, const FusedKernel& fused, const MatrixProduct& product,
               const Target& target, int64_t chunk_depth);

  void Emit(const Block& block, const Expr& panel);

 private:
  using Vectors = std::vector<int>;  // The lanes of each, across a tile.
  // Of a tile: each row's left operand in terms of the depth, and its sums, row by row.
  struct Registers {
    const std::vector<Expr>& left;
    const std::vector<Expr>& sums;
  };

  void EmitColumns(const Size& columns, int64_t width);
  void EmitTile(const Expr& chunk, const Tile& tile, const Size& columns);
  Expr Right(const Index& depth, int vector) const;
  void MultiplyAdd(const Registers& tile, const Index& depth, int steps);
  void MultiplyAddAll(const Registers& tile, const Index& depth, int steps);
  size_t PairedRows(const Registers& tile) const;
  void ZipSums(const Registers& tile);
  void ForDepth(const Index& chunk, const Index& outer, const Registers& tile);
  void PrefetchPanel();
  void FinishFromRegisters(const Tile& tile, const std::vector<Expr>& sums);
  void FinishFromMemory(const Tile& tile, const Size& columns);

  Expr PanelRow(const Index& depth) const;
  Expr SumOffset(const Tile& tile, const Expr& row, const Expr& column) const;
  loop::Bindings At(const Expr& row, const Expr& column) const;

  loop::Builder& b_;
  const FusedKernel& fused_;
  const MatrixProduct& p_;
  const int lanes_, left_lanes_;
  const bool in_matrices_;
  const Shape depth_;
  const Partition chunks_;
  // Even a product with no depth has one, to clear its sums.
  const Size chunk_count_;
  // Few enough instructions to repeat for each sum, with no registers to spare.
  const bool tail_is_light_;

  // While a block is emitted.
  const Block* block_ = nullptr;
  Expr panel_;
  Vectors vectors_;
  loop::Buffer sums_;
  // The next element of the panels to prefetch.
  Expr ahead_;
};

}  // namespace ferry::cpu
