// The steps into which the compiler itself cuts a 3x3 convolution, in float32 and channels last:
// winograd_input, a 1x1 convolution with a group for each point of a tile, and winograd_output.

#pragma once

#include <functional>

#include "compiler/graph/op.h"
#include "compiler/ops/winograd_matrices.h"

namespace ferry {

// The matrices for tiles of 2 or 4.
Coefficients WeightMatrix(int tile_size);
Coefficients InputMatrix(int tile_size);
Coefficients OutputMatrix(int tile_size);

struct WinogradTiles {
  int size;
  // Images, and tiles down and across each.
  Shape grid;
  Size channels;
  // Only for winograd_input: its operand's shape, and the padding above it and to its left.
  Shape image, padding;

  int points() const { return size + 2; }
  // The element in row i and column j of the tile at a place in the grid, or 0 outside the image.
  Expr InputPixel(const Index& place, const Expr& i, const Expr& j, const Expr& channel,
                  const std::function<Expr(const Index&)>& load) const;
};

// Of either operator.
WinogradTiles TilesOf(const Call& c);

}  // namespace ferry
