// Turning reductions into loops, for the loop nests of every kind of target.

#pragma once

#include <functional>
#include <vector>

#include "compiler/loop/builder.h"
#include "compiler/schedule/iteration.h"

namespace ferry {

std::vector<loop::Expr> PartsOf(const loop::Expr& expr, loop::Opcode opcode);

// Whether `expr` has a load that a vector along `variable` would have to gather.
bool Gathers(const loop::Expr& expr, const loop::Expr& variable);

// Whether the lanes of a vector along `variable` would differ in the terms that a reduction has.
bool CountVaries(const std::vector<loop::Expr>& reductions, const loop::Expr& variable);

// Moves innermost the loops that none of the `reductions` uses, so that those can be computed
// outside them. Returns the count of the other loops, which is all if there is no reduction.
int SinkUnreducedLoops(Iteration& loops, const std::vector<loop::Expr>& reductions);

// Adds the statements that compute a kReduce, and returns its value.
using Accumulator = std::function<loop::Expr(loop::Builder& b, const loop::Expr& reduce)>;

// Computes each reduction and checked index that uses none of the `unbound` variables, and returns
// `expr` with the results in their places.
loop::Expr Hoist(loop::Builder& b, const loop::Expr& expr, const loop::Index& unbound,
                 const Accumulator& accumulate);

// Declares a variable of `lanes` lanes, and has `add_terms` join to it the terms from `begin` up to
// `end`, until all are in. A long sum of floats is made in blocks of whole steps, as
// one running total would lose the digits of its later terms.
loop::Expr AccumulateInBlocks(
    loop::Builder& b, const loop::Expr& reduce, int lanes, int terms_per_step,
    const std::function<void(const loop::Expr& total, const loop::Expr& begin,
                             const loop::Expr& end)>& add_terms);

// A plain loop. `nested` computes the reductions inside it.
loop::Expr AccumulateInOrder(loop::Builder& b, const loop::Expr& reduce, const Accumulator& nested);

// The term of a kReduce at this position.
loop::Expr TermAt(const loop::Expr& reduce, const loop::Expr& position);

}  // namespace ferry
