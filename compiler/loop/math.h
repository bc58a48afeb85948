// exp, tanh, erf and the like, written in plain arithmetic. Every back end shares these, as a
// module imports no library and LLVM would call one lane by lane.

#pragma once

#include "compiler/loop/expr.h"

namespace ferry::loop {

// Replaces every operation from kExp to kPow, on float32 or float64 of any number of lanes.
// docs/arithmetic.md gives the error of each.
Expr ExpandMath(const Expr& expr);

// Replaces kFloor, kCeil and kRound, exactly.
Expr ExpandRounding(const Expr& expr);

}  // namespace ferry::loop
