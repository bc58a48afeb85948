// Every contraction as one thing: a batch of matrix products, given by expressions.

#pragma once

#include "compiler/loop/rewrite.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/schedule/iteration.h"

namespace ferry {

// The steps of depth that a CPU takes together.
inline constexpr int kDepthGrain = 4;

// sum(left * right) over the depth, for each batch, row and column. A convolution's rows are its
// pixels, its depth is its taps and channels, and its batches are its groups.
struct MatrixProduct {
  // Index variables.
  Expr batch, row, column;
  // Its expressions are left() and panel_row().
  Iteration depth;

  // The right operand, from pack_panels.
  loop::Buffer panels;
  int panel_width;
  // Elements from one panel to the next.
  Size panel_stride;

  // Where one part of a concat ends and the next begins, along the last loop over depth. Each is a
  // multiple of kDepthGrain.
  std::vector<int64_t> seams;

  // The kernel's result at `offset`, in terms of batch, row, column and the variable `sum`.
  Expr sum, result, offset;

  // Values for the batch and the depth.
  loop::Bindings At(const Expr& batch_value, const Index& depth_values) const;
  // The product of only `count` rows, from `first` on.
  MatrixProduct RowsFrom(const Expr& first, const Size& count) const;
  // The left operand's element, in terms of batch, row and depth.
  const Expr& left() const { return depth.exprs[0]; }
  // The offset of a row of the first panel, in terms of batch and depth.
  const Expr& panel_row() const { return depth.exprs[1]; }
};

// Whether a CPU's contraction can read the parts of this left operand where they lie.
bool ReadsInParts(const Node& contraction, const Node& concat);

// For a kernel whose anchor is a packed_matmul or a packed_conv.
MatrixProduct AsMatrixProduct(const FusedKernel& fused);

}  // namespace ferry
