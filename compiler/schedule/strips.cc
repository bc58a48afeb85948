#include "compiler/schedule/strips.h"

#include "compiler/loop/index.h"

namespace ferry {

using loop::Expr;
using loop::Opcode;

Expr Strip::Masked(const Expr& expr) const {
  if (mask.Is(true)) return expr;
  return Rewrite(expr, [&](const Expr& part) {
    const bool has_mask = part.opcode() == Opcode::kLoad || part.opcode() == Opcode::kCheckedIndex;
    if (has_mask && part.lanes() > 1) return WithArgs(part, {part.arg(0), part.arg(1) & mask});
    // A scalar load that any lane wants: lanes outside the loop want nothing.
    if (part.opcode() == Opcode::kReduceLanes) return WithArgs(part, {part.arg(0) & mask});
    return part;
  });
}

void ForStrips(loop::Builder& b, const Expr& begin, const Expr& end, const Size& extent, int lanes,
               const std::function<void(const Strip&)>& body) {
  b.For("v", begin / lanes, end / lanes,
        [&](const Expr& v) { body({v * lanes, lanes, loop::Bool(true)}); });
  const Size rest = extent % lanes;
  const Size base = extent - rest;
  if (rest == 0) return;
  b.If(base < end, [&] {
    if (!rest.constant()) {
      body({base, lanes, loop::Lane(lanes) < rest});
      return;
    }
    for (int piece = lanes / 2; piece > 0; piece /= 2) {
      if ((rest.offset() & piece) != 0)
        body({extent - rest % (2 * piece), piece, loop::Bool(true)});
    }
  });
}

}  // namespace ferry
