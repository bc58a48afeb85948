// Operations that the loop IR has no opcode for, written with those that it has.

#pragma once

#include "compiler/loop/expr.h"

namespace ferry::loop {

// Rounds a float towards 0.
Expr Trunc(const Expr& x);

// Of floats or integers. For integers, a negative exponent gives the truncated reciprocal.
Expr Power(const Expr& base, const Expr& exponent);

// Has the sign of `a`. For floats it is exact, as C's fmod is, and an integer by 0 gives 0.
Expr Remainder(const Expr& a, const Expr& b);

// The count of set bits in a uint32.
Expr Popcount(const Expr& word);

}  // namespace ferry::loop
