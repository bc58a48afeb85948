// Operations on 32-bit words that hold several small integers, the first in the lowest bits.
//
// Each dot product is Apply(opcode, {a, b, sum}) on int32, and adds exactly, to wrap at the end:
//
//   kDotUnsigned  four unsigned bytes of a by four signed bytes of b
//   kDotSigned    four signed bytes of each
//   kDotPairs     two signed halves of each
//   kDotMatrix    on four lanes, a as two rows of eight signed bytes by b as two such columns; the
//                 lanes of the sum are the 2x2 result, row by row
//
// kPopcount counts the set bits of a uint32, or on a CPU those of up to 31 of them together.

#pragma once

#include <functional>

#include "compiler/loop/expr.h"

namespace ferry::loop {

// The bytes or halves in the lanes of a vector, as so many int32 words.
Expr JoinLanes(const Expr& parts, int words);

// Takes `run` lanes of a, then of b, and so on in turn, through the first halves of both vectors
// or the second.
Expr Zip(const Expr& a, const Expr& b, int run, int half);
// The lane of a and b, laid end to end, that is a lane of a kZip.
int ZipSource(const Expr& zip, int lane);

// A signed field of `bits`, by its place in an int32.
Expr SignedField(const Expr& word, int bits, const Expr& place);

// Puts plain arithmetic in the place of the dot products and popcounts that a target lacks.
Expr ExpandWords(const Expr& expr, const std::function<bool(Opcode)>& is_native);

}  // namespace ferry::loop
