// Conversions to and from float16, for targets that have few of them or none.

#pragma once

#include "compiler/loop/expr.h"

namespace ferry::loop {

// Leaves no cast to or from float16 but those with float32, and those only if `has_instructions`.
Expr ExpandHalfCasts(const Expr& expr, bool has_instructions);

}  // namespace ferry::loop
