// Index arithmetic and its simplifier.
//
// An index is a sum of atoms (variables, quotients, loaded indices and so on), each times a Size,
// plus a Size. A remainder is written a - a/d*d, so the pieces that a reshape cuts an index into
// join up again by mere addition. Atoms stand in the order of their newest variables, which puts
// the parts that an inner loop does not change first.

#pragma once

#include <optional>
#include <vector>

#include "compiler/loop/expr.h"

namespace ferry::loop {

// A position in a tensor: one index for each axis.
using Index = std::vector<Expr>;

// New variables that range over `shape`. An axis of size 1 gets the constant 0.
Index IndexOver(const Shape& shape);

// The row-major offset of `index`, and back.
Expr Flatten(const Index& index, const Shape& shape);
Index Unflatten(const Expr& offset, const Shape& shape);

// What `index` grows by when `atom` (a variable or a Lane) grows by 1, if that is always the same.
std::optional<Size> StrideOf(const Expr& index, const Expr& atom);

// The first lane of a vector index whose lanes are consecutive.
std::optional<Expr> DenseBase(const Expr& index);

// For expr.cc. Each takes operands that are all indices.
std::optional<Expr> SimplifyIndex(Opcode opcode, const std::vector<Expr>& args);
Range RangeOf(Opcode opcode, const std::vector<Expr>& args);
Expr LinearCombination(const std::vector<Expr>& indices, const std::vector<Size>& weights);

}  // namespace ferry::loop
