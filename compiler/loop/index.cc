#include "compiler/loop/index.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "compiler/loop/rewrite.h"

namespace ferry::loop {
namespace {

struct Term {
  Expr atom;
  Size weight;
};

// A kLinear expression, taken apart.
struct Sum {
  std::vector<Term> terms;
  Size constant;

  void Add(const Expr& index, const Size& weight) {
    if (index.opcode() != Opcode::kLinear) {
      AddAtom(index, weight);
      return;
    }
    for (size_t i = 0; i < index->args.size(); ++i) {
      AddAtom(index->args[i], index->sizes[i] * weight);
    }
    constant = constant + index->sizes.back() * weight;
  }

  void AddAtom(const Expr& atom, const Size& weight) {
    const auto found =
        std::ranges::find_if(terms, [&](const Term& t) { return Same(t.atom, atom); });
    if (found == terms.end()) {
      terms.push_back({atom, weight});
    } else {
      found->weight = found->weight + weight;
    }
  }
};

Sum Decompose(const Expr& index) {
  Sum sum;
  sum.Add(index, 1);
  return sum;
}

Range RangeOf(const Sum& sum) {
  Range total{sum.constant, sum.constant};
  const auto add = [](std::optional<Size>& bound, const std::optional<Size>& part, const Size& w) {
    bound = bound && part ? std::optional(*bound + *part * w) : std::nullopt;
  };
  for (const auto& [atom, weight] : sum.terms) {
    const bool rising = ProvablyAtMost(0, weight);
    if (!rising && !ProvablyAtMost(weight, 0)) return {};
    add(total.low, rising ? atom->range.low : atom->range.high, weight);
    add(total.high, rising ? atom->range.high : atom->range.low, weight);
  }
  return total;
}

Expr Compose(Sum sum) {
  std::erase_if(sum.terms, [](const Term& term) { return term.weight == 0; });
  if (sum.terms.size() == 1 && sum.terms[0].weight == 1 && sum.constant == 0) {
    return sum.terms[0].atom;
  }
  std::ranges::stable_sort(sum.terms, {}, [](const Term& term) {
    return std::pair(term.atom.lanes(), term.atom->newest_variable);
  });
  ExprNode node{.opcode = Opcode::kLinear, .type = kIndexType, .range = RangeOf(sum)};
  for (Term& term : sum.terms) {
    node.type.lanes = term.atom.lanes();
    node.args.push_back(std::move(term.atom));
    node.sizes.push_back(std::move(term.weight));
  }
  node.sizes.push_back(sum.constant);
  return Expr::FromNode(std::move(node));
}

bool AtLeast(const Range& range, const Size& bound) {
  return range.low && ProvablyAtMost(bound, *range.low);
}
bool AtMost(const Range& range, const Size& bound) {
  return range.high && ProvablyAtMost(*range.high, bound);
}
bool Below(const Sum& sum, const Size& extent) {
  const Range range = RangeOf(sum);
  return AtLeast(range, 0) && AtMost(range, extent - 1);
}

// Takes the multiples of `divisor` out of `sum`, and returns them divided by it.
Sum TakeMultiples(Sum& sum, const Size& divisor) {
  Sum quotient;
  std::erase_if(sum.terms, [&](const Term& term) {
    if (term.weight % divisor != 0) return false;
    quotient.terms.push_back({term.atom, term.weight / divisor});
    return true;
  });
  if ((sum.constant.constant() && divisor.constant()) || sum.constant % divisor == 0) {
    quotient.constant = sum.constant / divisor;
    sum.constant = sum.constant % divisor;
  }
  return quotient;
}

Expr Divide(const Expr& index, const Size& divisor) {
  if (divisor == 0) return 0;  // Such an index is in a loop that never runs.
  if (divisor.constant() && divisor.offset() < 0) Bug("an index is divided by a negative number");
  if (const auto size = index.size()) return *size / divisor;
  Sum rest = Decompose(index);
  Expr whole = Compose(TakeMultiples(rest, divisor));
  if (Below(rest, divisor)) return whole;

  // (g*a + b) / (g*d) is a/d when b lies below g.
  for (const Term& term : rest.terms) {
    const Size& g = term.weight;
    if (g == 1 || !ProvablyAtMost(0, g) || divisor % g != 0) continue;
    Sum b = rest;
    const Sum a = TakeMultiples(b, g);
    if (Below(b, g)) return whole + Divide(Compose(a), divisor / g);
  }

  const Expr numerator = Compose(std::move(rest));
  if (const auto size = numerator.size()) return whole + *size / divisor;
  if (numerator.opcode() == Opcode::kDiv) {
    return whole + Divide(numerator.arg(0), numerator.arg(1).size().value() * divisor);
  }
  Range range;
  if (AtLeast(numerator->range, 0)) {
    const Size& low = *numerator->range.low;
    range.low = low.constant() && divisor.constant() ? low / divisor : 0;
  }
  if (const auto& high = numerator->range.high) {
    range.high = (*high + 1) % divisor == 0 ? (*high + 1) / divisor - 1 : *high / divisor;
  }
  return whole + Expr::FromNode({.opcode = Opcode::kDiv,
                                 .type = numerator.type(),
                                 .args = {numerator, divisor},
                                 .range = range});
}

// Whether a <= b, if that can be told.
std::optional<bool> DecideAtMost(const Expr& a, const Expr& b) {
  const Range slack = (b - a)->range;
  if (AtLeast(slack, 0)) return true;
  if (AtMost(slack, -1)) return false;
  return std::nullopt;
}

std::optional<Expr> SimplifyExtreme(bool minimum, const Expr& a, const Expr& b) {
  if (a.size() && b.size()) {
    return minimum ? ferry::Min(*a.size(), *b.size()) : ferry::Max(*a.size(), *b.size());
  }
  if (DecideAtMost(a, b) == true) return minimum ? a : b;
  if (DecideAtMost(b, a) == true) return minimum ? b : a;
  return std::nullopt;
}

std::optional<Expr> AsBool(std::optional<bool> decision) {
  return decision ? std::optional(Bool(*decision)) : std::nullopt;
}

}  // namespace

Index IndexOver(const Shape& shape) {
  Index index;
  for (const Size& extent : shape) index.push_back(extent == 1 ? 0 : IndexVariable("i", extent));
  return index;
}

Expr Flatten(const Index& index, const Shape& shape) {
  if (index.size() != shape.size()) Bug("%d indices for shape %s", index.size(), ToString(shape));
  Sum sum;
  Size stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    sum.Add(index[axis], stride);
    stride = stride * shape[axis];
  }
  return Compose(std::move(sum));
}

Index Unflatten(const Expr& offset, const Shape& shape) {
  Index index(shape.size(), 0);
  const auto first = std::ranges::find_if(shape, [](const Size& size) { return size != 1; });
  Expr rest = offset;
  for (int axis = std::ssize(shape) - 1; axis >= first - shape.begin(); --axis) {
    const Expr outer = axis == first - shape.begin() ? 0 : rest / shape[axis];
    index[axis] = rest - outer * shape[axis];
    rest = outer;
  }
  return index;
}

std::optional<Size> StrideOf(const Expr& index, const Expr& atom) {
  Size stride = 0;
  for (const Term& term : Decompose(index).terms) {
    if (Same(term.atom, atom)) {
      stride = term.weight;
    } else if (atom.lanes() > 1 ? term.atom.lanes() > 1 : Uses(term.atom, atom)) {
      return std::nullopt;
    }
  }
  return stride;
}

std::optional<Expr> DenseBase(const Expr& index) {
  if (index.lanes() == 1) return index;
  const Expr lane = Lane(index.lanes());
  if (StrideOf(index, lane) != Size(1)) return std::nullopt;
  return index - lane;
}

std::optional<Expr> SimplifyIndex(Opcode opcode, const std::vector<Expr>& args) {
  const Expr& a = args.front();
  const Expr& b = args.back();
  switch (opcode) {
    case Opcode::kAdd: return LinearCombination(args, {1, 1, 0});
    case Opcode::kSub: return LinearCombination(args, {1, -1, 0});
    case Opcode::kNegate: return LinearCombination(args, {-1, 0});
    case Opcode::kAbs: return Max(a, -a);
    case Opcode::kMul:
      if (const auto size = b.size()) return LinearCombination({a}, {*size, 0});
      if (const auto size = a.size()) return LinearCombination({b}, {*size, 0});
      return std::nullopt;
    case Opcode::kDiv:
      if (const auto size = b.size()) return Divide(a, *size);
      Bug("an index is divided by a variable");
    case Opcode::kMin:
    case Opcode::kMax: return SimplifyExtreme(opcode == Opcode::kMin, a, b);
    case Opcode::kLessEqual: return AsBool(DecideAtMost(a, b));
    case Opcode::kLess: return AsBool(DecideAtMost(a + 1, b));
    case Opcode::kEqual:
      if (DecideAtMost(a, b) == false || DecideAtMost(b, a) == false) return Bool(false);
      return Same(a, b) ? std::optional(Bool(true)) : std::nullopt;
    default: Bug("opcode %d does not apply to indices", static_cast<int>(opcode));
  }
}

Range RangeOf(Opcode opcode, const std::vector<Expr>& args) {
  if (opcode != Opcode::kMin && opcode != Opcode::kMax) return {};
  using Bound = std::optional<Size>;
  // One operand's upper bound is enough for a minimum, and one's lower bound for a maximum.
  const auto join = [&](const Bound& a, const Bound& b, bool one_is_enough) -> Bound {
    if (a && b) return opcode == Opcode::kMin ? ferry::Min(*a, *b) : ferry::Max(*a, *b);
    if (!one_is_enough) return std::nullopt;
    return a ? a : b;
  };
  return {join(args[0]->range.low, args[1]->range.low, opcode == Opcode::kMax),
          join(args[0]->range.high, args[1]->range.high, opcode == Opcode::kMin)};
}

Expr LinearCombination(const std::vector<Expr>& indices, const std::vector<Size>& weights) {
  Sum sum{.constant = weights.back()};
  for (size_t i = 0; i < indices.size(); ++i) sum.Add(indices[i], weights[i]);
  return Compose(std::move(sum));
}

}  // namespace ferry::loop
