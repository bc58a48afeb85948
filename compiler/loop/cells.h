// The arithmetic behind evaluate.h: each operation of docs/arithmetic.md on a run of values.

#pragma once

#include <cstdint>
#include <span>

#include "common/tensor.h"
#include "compiler/loop/expr.h"

namespace ferry::loop {

// One value of any type. A float32 or float64 is in `real`. Bools, integers and the bits of a
// float16 are in `integer`, extended by their sign if they have one.
union Cell {
  int64_t integer;
  double real;
};

// Each function fills `out`, and reads as many cells from each operand. An operand may be `out`.
using Cells = std::span<Cell>;
using Operands = std::span<const Cell* const>;

// The value of a kConstant.
Cell CellOf(const Expr& constant);

// Any opcode from kAdd to kLessEqual, on operands of `type`.
void ApplyToCells(Opcode opcode, Type type, Operands in, Cells out);
void CastCells(DType from, DType to, const Cell* in, Cells out);
void BitcastCells(DType from, DType to, const Cell* in, Cells out);

// Gives 0 where the mask is false. Any other index outside `source` is a bug.
void LoadCells(const Tensor& source, const Cell* index, const Cell* mask, Cells out);
// Writes the elements first, first + stride... of `target`.
void StoreCells(std::span<const Cell> values, int64_t first, int64_t stride, Tensor& target);

}  // namespace ferry::loop
