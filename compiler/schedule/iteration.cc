#include "compiler/schedule/iteration.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/loop/rewrite.h"

namespace ferry {
namespace {

using loop::Expr;
using loop::Opcode;

// What a symbolic extent is taken to be, where work must be estimated.
constexpr int64_t kTypicalExtent = 64;

std::vector<Expr> SubstituteAll(std::vector<Expr> exprs, const loop::Bindings& bindings) {
  for (Expr& expr : exprs) expr = Substitute(expr, bindings);
  return exprs;
}

// What `variable` is in effect divided by, in each division that it takes part in.
std::vector<Size> DivisorsOf(const Expr& variable, const std::vector<Expr>& exprs) {
  std::vector<Size> divisors;
  for (const Expr& expr : exprs) {
    Walk(expr, [&](const Expr& part) {
      if (part.opcode() != Opcode::kDiv || !part.type().is_index) return;
      const Size stride = StrideOf(part.arg(0), variable).value_or(1);
      const Size divisor = part.arg(1).size().value();
      const bool divides = ProvablyAtMost(0, stride) && divisor % stride == 0;
      if (stride != 0) divisors.push_back(divides ? divisor / stride : 1);
    });
  }
  return divisors;
}

}  // namespace

Iteration::Iteration(const loop::Index& index, std::vector<Expr> exprs) : exprs(std::move(exprs)) {
  std::ranges::copy_if(index, std::back_inserter(variables),
                       [](const Expr& i) { return !i.size(); });
}

void Iteration::SplitAtDivisions() {
  for (size_t axis = 0; axis < variables.size();) {
    const Size extent = ExtentOf(variables[axis]);
    const std::vector<Size> divisors = DivisorsOf(variables[axis], exprs);
    const auto factor = std::ranges::find_if(divisors, [&](const Size& d) {
      return d != 1 && d != extent && extent != 0 && extent % d == 0;
    });
    if (factor == divisors.end()) {
      ++axis;
      continue;
    }
    const loop::Index parts = loop::IndexOver({extent / *factor, *factor});
    exprs = SubstituteAll(exprs, {{variables[axis], parts[0] * *factor + parts[1]}});
    variables.insert(variables.erase(variables.begin() + axis), parts.begin(), parts.end());
  }
}

void Iteration::JoinContiguous() {
  for (int axis = static_cast<int>(variables.size()) - 2; axis >= 0; --axis) {
    const Shape pair = {ExtentOf(variables[axis]), ExtentOf(variables[axis + 1])};
    const Expr joined = loop::IndexVariable("i", Product(pair));
    const loop::Index parts = Unflatten(joined, pair);
    std::vector<Expr> candidate =
        SubstituteAll(exprs, {{variables[axis], parts[0]}, {variables[axis + 1], parts[1]}});
    if (!DivisorsOf(joined, candidate).empty()) continue;
    exprs = std::move(candidate);
    variables[axis] = joined;
    variables.erase(variables.begin() + axis + 1);
  }
}

Shape Iteration::Extents() const {
  Shape extents;
  for (const Expr& variable : variables) extents.push_back(ExtentOf(variable));
  return extents;
}

int64_t EvenStep(const Size& extent, int64_t most) {
  return extent.constant() > 0 ? CeilDiv(extent, CeilDiv(extent, most)).offset() : most;
}

Expr Partition::Begin(int a, const loop::Index& position) const {
  if (a > axis || pieces.empty()) return 0;
  return a < axis ? position[a] : position[a] * step;
}

Expr Partition::End(int a, const loop::Index& position, const Size& extent) const {
  if (a > axis || pieces.empty()) return extent;
  if (a < axis) return position[a] + 1;
  return extent % step == 0 ? (position[a] + 1) * step
                            : Min((position[a] + 1) * step, Expr(extent));
}

Partition Split(const Shape& extents, int splittable, int64_t limit, int64_t grain) {
  if (splittable == 0) return {};
  // Take whole loops, from the inside, while they fit.
  int axis = static_cast<int>(extents.size()) - 1;
  for (; axis > 0; --axis) {
    const std::optional<int64_t> extent = extents[axis].constant();
    // A symbolic extent may be any size, so the loop must be cut.
    if (axis < splittable && (!extent || *extent > limit)) break;
    limit /= std::max<int64_t>(extent.value_or(kTypicalExtent), 1);
  }
  if (axis + 1 < std::ssize(extents)) grain = 1;
  const Size step =
      EvenStep(CeilDiv(extents[axis], grain), std::max(limit / grain, int64_t{1})) * grain;
  Shape pieces(extents.begin(), extents.begin() + axis);
  pieces.push_back(CeilDiv(extents[axis], step));
  return {axis, step, pieces};
}

}  // namespace ferry
