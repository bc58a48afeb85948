// A tile of a depthwise convolution over two axes: several pixels of one row, by one vector of
// channels. Such a convolution is bound by its loads, so a tile loads each input and each tap
// once, and uses it for every pixel that needs it.

#pragma once

#include <vector>

#include "compiler/ops/window.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/schedule/strips.h"

namespace ferry {

class DepthwiseTile {
 public:
  static bool Suits(const Node& depthwise);

  // A known width is cut evenly, into tiles of at most `most_pixels`.
  DepthwiseTile(const FusedKernel& fused, int64_t most_pixels);

  // Of the result: images, rows, pixels and channels.
  const Shape& shape() const { return node_.types[0].shape; }
  const WindowAxis& across() const { return across_; }
  int64_t pixels() const { return pixels_; }

  // A row of the result, and the rows of taps that fall inside the input there.
  struct Row {
    Expr image, y, first_tap, end_tap;
  };
  Row LetRow(loop::Builder& b, const Expr& image, const Expr& y) const;

  // What is known of a tile. A `whole` one ends within the result and reads nothing to the right of
  // the input; an `interior` one reads nothing to its left either.
  enum class Place : uint8_t { kAnywhere, kWhole, kInterior };

  // Computes and stores a tile.
  void Emit(loop::Builder& b, const Row& row, const Expr& first_x, Place place,
            const Strip& channels) const;

 private:
  const FusedKernel& fused_;
  const Node& node_;
  const WindowAxis down_, across_;
  const int64_t pixels_;
  // The kernel's result at `place_`, in terms of the variable `sum_`.
  const Index place_;
  const Expr sum_, result_;
};

}  // namespace ferry
