// Reshaping a space of iterations to suit the expressions that are evaluated over it.

#pragma once

#include <vector>

#include "compiler/loop/index.h"

namespace ferry {

// Loops over `variables`, outermost first, and what they evaluate. Each function here changes the
// loops and the expressions together, keeping the same evaluations in the same order.
struct Iteration {
  // Drops the constants that IndexOver() gives for axes of size 1.
  Iteration(const loop::Index& index, std::vector<loop::Expr> exprs);

  // Splits each loop whose variable is divided by a factor of its extent, to be rid of the
  // division.
  void SplitAtDivisions();
  // Joins each pair of neighbouring loops that every index treats as one.
  void JoinContiguous();

  Shape Extents() const;

  loop::Index variables;
  std::vector<loop::Expr> exprs;
};

// The least step that covers `extent` in as few steps as `most` does; `most` if that is symbolic.
int64_t EvenStep(const Size& extent, int64_t most);

// A split of loops into pieces of bounded work. The loops after `axis` run whole in each piece,
// that one runs `step` iterations, and those before it run one.
struct Partition {
  int axis = 0;
  Size step;
  // The count of pieces along each loop up to and including `axis`.
  Shape pieces;

  // The iterations of loop `a` in the piece at `position`, an index into `pieces`.
  loop::Expr Begin(int a, const loop::Index& position) const;
  loop::Expr End(int a, const loop::Index& position, const Size& extent) const;
};

// Even pieces of at most about `limit` iterations. Only the first `splittable` loops may be cut,
// and the last loop of all only at multiples of `grain`.
Partition Split(const Shape& extents, int splittable, int64_t limit, int64_t grain = 1);

}  // namespace ferry
