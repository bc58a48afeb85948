// Reductions over axes as expressions, for the computes of reductions and normalisations.

#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry {

using Term = std::function<Expr(const Index&)>;

// Joins `term` over the sorted `axes` of `shape`, holding the other axes at `i`. Adjacent axes
// share one loop.
Expr ReduceOver(loop::Opcode combine, const Shape& shape, std::span<const int> axes, Index i,
                const Term& term);

Expr MeanOver(const Shape& shape, const std::vector<int>& axes, const Index& i, const Term& term);

}  // namespace ferry
