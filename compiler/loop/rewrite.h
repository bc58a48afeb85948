// Walks and rewrites of expressions. Each handles a shared part once, and keeps it shared.

#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "compiler/loop/expr.h"

namespace ferry::loop {

// Calls `visit` on each part, operands first.
void Walk(const Expr& expr, const std::function<void(const Expr&)>& visit);

// Rebuilds from the leaves up. `rule` gets each part with its operands already rewritten.
Expr Rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule);

bool Uses(const Expr& expr, const Expr& variable);

// Replaces parts, usually variables, all at once. Giving a variable the value `base + Lane(n)`
// vectorises an expression.
using Bindings = std::vector<std::pair<Expr, Expr>>;
Expr Substitute(const Expr& expr, const Bindings& bindings);

// Makes `expr` touch no memory and report no error where `condition` is false. Its value there is
// then of no use.
Expr Guard(const Expr& condition, const Expr& expr);

// A Select whose sides touch memory only when they are chosen.
Expr IfThenElse(const Expr& condition, const Expr& if_true, const Expr& if_false);

}  // namespace ferry::loop
