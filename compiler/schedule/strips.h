// Loops in steps of a vector.

#pragma once

#include <functional>

#include "compiler/loop/builder.h"
#include "compiler/loop/rewrite.h"

namespace ferry {

// One vector's worth of a loop.
struct Strip {
  loop::Expr base;
  int lanes;
  // The lanes that lie inside the loop.
  loop::Expr mask;

  loop::Expr position() const { return base + loop::Lane(lanes); }
  // Keeps the vector loads of `expr` inside the loop.
  loop::Expr Masked(const loop::Expr& expr) const;
};

// Covers from `begin` up to `end`, which lie on multiples of `lanes` or at `extent`, the end of the
// whole loop. A known remainder gets shorter vectors, and a symbolic one a mask.
void ForStrips(loop::Builder& b, const loop::Expr& begin, const loop::Expr& end, const Size& extent,
               int lanes, const std::function<void(const Strip&)>& body);

}  // namespace ferry
