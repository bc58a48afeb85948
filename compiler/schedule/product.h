// Every contraction as one thing: a batch of matrix products, given by expressions.

#pragma once

#include <algorithm>

#include "compiler/loop/rewrite.h"
#include "compiler/ops/panels.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/schedule/iteration.h"

namespace ferry {

// The steps of depth that a CPU takes together, unless one word of a panel holds more.
inline constexpr int kDepthGrain = 4;

// sum(left * right) over the depth, for each batch, row and column. A convolution's rows are its
// pixels, its depth is its taps and channels, and its batches are its groups.
struct MatrixProduct {
  // Index variables.
  Expr batch, row, column;
  // Its expressions are left() and panel_row(). Each step takes a group of the left operand's
  // elements, as the format says, and `member` is one of those.
  Iteration depth;
  Expr member;

  // The right operand, from pack_panels.
  PanelFormat format;
  loop::Buffer panels;
  int panel_width;
  // Elements from one panel to the next.
  Size panel_stride;

  // Where one part of a concat ends and the next begins, along the last loop over depth. Each is a
  // multiple of grain().
  std::vector<int64_t> seams;

  // The kernel's result at `offset`, in terms of batch, row, column and the variable `sum`.
  Expr sum, result, offset;

  // Values for the batch and the depth.
  loop::Bindings At(const Expr& batch_value, const Index& depth_values) const;
  int grain() const { return std::max(kDepthGrain, format.codes_per_word()); }
  // The operands of format.MultiplyAdd(). The left one is left() or a part of it, and has a lane
  // for each of `steps` along the last loop.
  Expr Left(const Expr& left, const Expr& batch_value, Index depth_values, int steps) const;
  Expr Right(const Expr& batch_value, const Index& depth_values, const Expr& panel,
             const Expr& column_in_panel) const;
  // The product of only `count` rows, from `first` on.
  MatrixProduct RowsFrom(const Expr& first, const Size& count) const;
  // The left operand's element, in terms of batch, row, depth and member.
  const Expr& left() const { return depth.exprs[0]; }
  // The offset of the first panel's row for a step, in terms of batch and depth.
  const Expr& panel_row() const { return depth.exprs[1]; }
};

// Whether a CPU's contraction can read the parts of this left operand where they lie.
bool ReadsInParts(const Node& contraction, const Node& concat);

// For a kernel whose anchor is a packed_matmul or a packed_conv.
MatrixProduct AsMatrixProduct(const FusedKernel& fused);

}  // namespace ferry
