#include "compiler/schedule/reductions.h"

#include <algorithm>

#include "compiler/loop/rewrite.h"

namespace ferry {
namespace {

using loop::Expr;
using loop::Opcode;

constexpr int64_t kMaxUnrolled = 3;
// The square root of a million, so that sums that long are as accurate as two levels can be.
constexpr int64_t kStepsPerBlock = 1024;

}  // namespace

std::vector<Expr> PartsOf(const Expr& expr, Opcode opcode) {
  std::vector<Expr> parts;
  Walk(expr, [&](const Expr& part) {
    if (part.opcode() == opcode) parts.push_back(part);
  });
  return parts;
}

bool Gathers(const Expr& expr, const Expr& variable) {
  return std::ranges::any_of(PartsOf(expr, Opcode::kLoad), [&](const Expr& load) {
    const std::optional<Size> stride = StrideOf(load.arg(0), variable);
    return stride != Size(0) && stride != Size(1);
  });
}

bool CountVaries(const std::vector<Expr>& reductions, const Expr& variable) {
  return std::ranges::any_of(reductions,
                             [&](const Expr& r) { return Uses(TermCount(r), variable); });
}

int SinkUnreducedLoops(Iteration& loops, const std::vector<Expr>& reductions) {
  const auto inner = std::ranges::stable_partition(loops.variables, [&](const Expr& variable) {
    return reductions.empty() ||
           std::ranges::any_of(reductions, [&](const Expr& r) { return Uses(r, variable); });
  });
  return static_cast<int>(inner.begin() - loops.variables.begin());
}

Expr Hoist(loop::Builder& b, const Expr& expr, const loop::Index& unbound,
           const Accumulator& accumulate) {
  std::vector<Expr> enclosing = unbound;
  for (const Expr& reduce : PartsOf(expr, Opcode::kReduce)) enclosing.push_back(reduce.arg(0));
  return Rewrite(expr, [&](const Expr& part) {
    if (part.opcode() != Opcode::kReduce && part.opcode() != Opcode::kCheckedIndex) return part;
    const std::vector<Expr> inner = PartsOf(part, Opcode::kReduce);
    const bool is_free = std::ranges::none_of(enclosing, [&](const Expr& variable) {
      const auto binds = [&](const Expr& r) { return r.arg(0).get() == variable.get(); };
      return Uses(part, variable) && std::ranges::none_of(inner, binds);
    });
    if (!is_free) return part;
    return part.opcode() == Opcode::kReduce ? accumulate(b, part) : b.Let("position", part);
  });
}

Expr AccumulateInBlocks(
    loop::Builder& b, const Expr& reduce, int lanes, int terms_per_step,
    const std::function<void(const Expr&, const Expr&, const Expr&)>& add_terms) {
  const Size extent = ExtentOf(reduce.arg(0));
  const Expr count = TermCount(reduce);
  const int64_t block = kStepsPerBlock * terms_per_step;
  const Expr identity = Identity(reduce->combine, reduce.dtype());
  Expr total = b.Declare("total", identity, lanes);
  if (reduce->combine != Opcode::kAdd || !IsFloat(reduce.dtype()) ||
      ProvablyAtMost(extent, block)) {
    add_terms(total, 0, count);
    return total;
  }
  b.For("block", (count + (block - 1)) / block, [&](const Expr& i) {
    const Expr part = b.Declare("part", identity, lanes);
    add_terms(part, i * block, i * block + Min(count - i * block, Expr(block)));
    b.Assign(total, total + part);
  });
  return total;
}

Expr AccumulateInOrder(loop::Builder& b, const Expr& reduce, const Accumulator& nested) {
  const std::optional<int64_t> extent = ExtentOf(reduce.arg(0)).constant();
  return AccumulateInBlocks(
      b, reduce, reduce.lanes(), 1, [&](const Expr& total, const Expr& begin, const Expr& end) {
        const auto step = [&](const Expr& k) {
          b.Assign(total, Apply(reduce->combine, {total, Hoist(b, TermAt(reduce, k), {}, nested)}));
        };
        if (extent && *extent <= kMaxUnrolled) {
          for (int64_t k = 0; k < *extent; ++k) step(k);
        } else {
          b.For("k", begin, end, step);
        }
      });
}

Expr TermAt(const Expr& reduce, const Expr& position) {
  return Substitute(reduce.arg(1), {{reduce.arg(0), position}});
}

}  // namespace ferry
