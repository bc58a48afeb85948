#include "common/size.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "common/status.h"

namespace ferry {
namespace {

using Factor = Size::Factor;
using Kind = Size::Factor::Kind;
using Term = Size::Term;

// Far above any real shape; it stops products of sums from growing without bound.
constexpr size_t kMaxTerms = 1024;

int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) Fail("the size %d + %d does not fit in 64 bits", a, b);
  return sum;
}

int64_t CheckedMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    Fail("the size %d * %d does not fit in 64 bits", a, b);
  }
  return product;
}

std::strong_ordering CompareFactor(const Factor& a, const Factor& b) {
  if (const auto order = a.kind <=> b.kind; std::is_neq(order)) return order;
  if (a.kind == Kind::kSymbol) return a.name <=> b.name;
  if (const auto order = CompareForms(a.left, b.left); std::is_neq(order)) return order;
  return CompareForms(a.right, b.right);
}

bool FactorPrecedes(const Factor& a, const Factor& b) { return std::is_lt(CompareFactor(a, b)); }

std::strong_ordering CompareFactors(const Term& a, const Term& b) {
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(),
                                                b.factors.begin(), b.factors.end(), CompareFactor);
}

bool NeverNegative(const Size& size);

bool NeverNegative(const Factor& factor) {
  switch (factor.kind) {
    case Kind::kSymbol: return true;
    case Kind::kMax: return NeverNegative(factor.left) || NeverNegative(factor.right);
    default: return NeverNegative(factor.left) && NeverNegative(factor.right);
  }
}

bool NeverNegative(const Size& size) {
  return size.offset() >= 0 && std::ranges::all_of(size.terms(), [](const Term& term) {
           return term.coefficient > 0 && std::ranges::all_of(term.factors, [](const Factor& f) {
                    return NeverNegative(f);
                  });
         });
}

// The factor that `size` consists of, apart from its offset.
const Factor* LoneFactor(const Size& size) {
  if (size.terms().size() != 1) return nullptr;
  const Term& term = size.terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.data() : nullptr;
}

// a / b, if the term b divides the term a.
std::optional<Term> DivideTerm(const Term& a, const Term& b) {
  if (FloorMod(a.coefficient, b.coefficient) != 0 ||
      !std::ranges::includes(a.factors, b.factors, FactorPrecedes)) {
    return std::nullopt;
  }
  Term quotient{FloorDiv(a.coefficient, b.coefficient), {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors),
                              FactorPrecedes);
  return quotient;
}

}  // namespace

int64_t FloorDiv(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return CheckedMultiply(a, -1);
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t FloorMod(int64_t a, int64_t b) {
  if (b == 0) return a;
  if (b == -1) return 0;
  return (a % b) + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

Size::Size(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::ranges::sort(terms,
                    [](const Term& a, const Term& b) { return std::is_lt(CompareFactors(a, b)); });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = CheckedAdd(constant_, term.coefficient);
    } else if (!merged.empty() && std::is_eq(CompareFactors(merged.back(), term))) {
      merged.back().coefficient = CheckedAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.size() > kMaxTerms) Fail("a size expression has more than %d terms", kMaxTerms);
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Size Size::Of(Factor factor) { return {0, {Term{1, {std::move(factor)}}}}; }

Size Size::Symbol(std::string name) { return Of({Kind::kSymbol, std::move(name)}); }

std::optional<int64_t> Size::constant() const {
  return terms_ ? std::nullopt : std::optional(constant_);
}

std::optional<std::string> Size::symbol() const {
  const Factor* factor = LoneFactor(*this);
  if (constant_ != 0 || factor == nullptr || factor->kind != Kind::kSymbol) return std::nullopt;
  return factor->name;
}

const std::vector<Term>& Size::terms() const {
  static const std::vector<Term> kNone;
  return terms_ ? *terms_ : kNone;
}

void Size::CollectSymbols(std::set<std::string>& symbols) const {
  for (const Term& term : terms()) {
    for (const Factor& factor : term.factors) {
      if (factor.kind == Kind::kSymbol) symbols.insert(factor.name);
      factor.left.CollectSymbols(symbols);
      factor.right.CollectSymbols(symbols);
    }
  }
}

Size Size::Substitute(const SymbolValues& values) const {
  const auto substitute = [&](const Factor& factor) {
    if (factor.kind == Kind::kSymbol) {
      const auto found = values.find(factor.name);
      return found == values.end() ? Of(factor) : Size(found->second);
    }
    const Size left = factor.left.Substitute(values);
    const Size right = factor.right.Substitute(values);
    if (factor.kind == Kind::kQuotient) return left / right;
    return factor.kind == Kind::kMin ? Min(left, right) : Max(left, right);
  };
  Size sum = constant_;
  for (const Term& term : terms()) {
    Size product = term.coefficient;
    for (const Factor& factor : term.factors) product = product * substitute(factor);
    sum = sum + product;
  }
  return sum;
}

int64_t Size::Evaluate(const SymbolValues& values) const {
  const Size result = Substitute(values);
  if (result.terms_) Fail("the size %s has no value", ToString(result));
  return result.constant_;
}

Size operator+(const Size& a, const Size& b) {
  const int64_t offset = CheckedAdd(a.constant_, b.constant_);
  if (!a.terms_ || !b.terms_) {
    Size sum = a.terms_ ? a : b;
    sum.constant_ = offset;
    return sum;
  }
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {offset, std::move(terms)};
}

Size operator*(const Size& a, const Size& b) {
  const int64_t offset = CheckedMultiply(a.constant_, b.constant_);
  if (!a.terms_ && !b.terms_) return offset;
  std::vector<Term> terms;
  for (const Term& y : b.terms()) {
    terms.push_back({CheckedMultiply(a.constant_, y.coefficient), y.factors});
  }
  for (const Term& x : a.terms()) {
    terms.push_back({CheckedMultiply(x.coefficient, b.constant_), x.factors});
    for (const Term& y : b.terms()) {
      Term product{CheckedMultiply(x.coefficient, y.coefficient), {}};
      std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors), FactorPrecedes);
      terms.push_back(std::move(product));
    }
  }
  return {offset, std::move(terms)};
}

Size operator/(const Size& a, const Size& b) {
  if (a == 0 || b == 0) return 0;
  if (b.terms_) {
    // Long division by the divisor's last term, kept only if it leaves nothing.
    Size quotient;
    Size rest = a;
    for (size_t step = 0; step <= a.terms().size() && rest.terms_; ++step) {
      std::optional<Term> part;
      for (const Term& term : rest.terms()) {
        if (auto candidate = DivideTerm(term, b.terms().back())) part = std::move(candidate);
      }
      if (!part) break;
      const Size piece(0, {*std::move(part)});
      quotient = quotient + piece;
      rest = rest - piece * b;
    }
    return rest == 0 ? quotient : Size::Of({Kind::kQuotient, "", a, b});
  }
  const int64_t divisor = b.constant_;
  if (!a.terms_) return FloorDiv(a.constant_, divisor);
  if (divisor < 0) return -a / -b;

  // Take out whole multiples of the divisor, and cancel the factor that the rest shares with it.
  std::vector<Term> whole;
  std::vector<Term> rest;
  int64_t common = divisor;
  for (const Term& term : a.terms()) {
    whole.push_back({FloorDiv(term.coefficient, divisor), term.factors});
    rest.push_back({FloorMod(term.coefficient, divisor), term.factors});
    common = std::gcd(common, rest.back().coefficient);
  }
  for (Term& term : rest) term.coefficient /= common;
  Size quotient(FloorDiv(a.constant_, divisor), std::move(whole));
  const Size numerator(FloorMod(a.constant_, divisor) / common, std::move(rest));
  if (!numerator.terms_) return quotient;

  // (x/c + k)/d is (x + k*c)/(c*d), which keeps the sizes of a deep network short.
  const Factor* inner = LoneFactor(numerator);
  if (inner != nullptr && inner->kind == Kind::kQuotient && inner->right.constant() > 0) {
    return quotient +
           (inner->left + numerator.constant_ * inner->right) / (inner->right * (divisor / common));
  }
  return quotient + Size::Of({Kind::kQuotient, "", numerator, divisor / common});
}

Size Min(const Size& a, const Size& b) {
  if (ProvablyAtMost(a, b)) return a;
  if (ProvablyAtMost(b, a)) return b;
  return std::is_lt(CompareForms(a, b)) ? Size::Of({Kind::kMin, "", a, b}) : Min(b, a);
}

Size Max(const Size& a, const Size& b) {
  if (ProvablyAtMost(a, b)) return b;
  if (ProvablyAtMost(b, a)) return a;
  return std::is_lt(CompareForms(a, b)) ? Size::Of({Kind::kMax, "", a, b}) : Max(b, a);
}

bool operator==(const Size& a, const Size& b) { return std::is_eq(CompareForms(a, b)); }

std::strong_ordering CompareForms(const Size& a, const Size& b) {
  if (a.terms_ != b.terms_) {
    const auto order = std::lexicographical_compare_three_way(
        a.terms().begin(), a.terms().end(), b.terms().begin(), b.terms().end(),
        [](const Term& x, const Term& y) {
          const auto by_factors = CompareFactors(x, y);
          return std::is_neq(by_factors) ? by_factors : x.coefficient <=> y.coefficient;
        });
    if (std::is_neq(order)) return order;
  }
  return a.constant_ <=> b.constant_;
}

Size operator-(const Size& a) { return a * -1; }
Size operator-(const Size& a, const Size& b) { return a + -b; }
Size operator%(const Size& a, const Size& b) { return a - a / b * b; }
Size CeilDiv(const Size& a, const Size& b) { return (a + b - 1) / b; }

bool ProvablyAtMost(const Size& a, const Size& b) {
  if (a.constant() && b.constant()) return a.offset() <= b.offset();
  if (NeverNegative(b - a)) return true;
  if (const Factor* f = LoneFactor(a); f != nullptr && f->kind >= Kind::kMin) {
    const bool left = ProvablyAtMost(f->left + a.offset(), b);
    if (left == (f->kind == Kind::kMin) ? left : ProvablyAtMost(f->right + a.offset(), b)) {
      return true;
    }
  }
  if (const Factor* f = LoneFactor(b); f != nullptr && f->kind >= Kind::kMin) {
    const bool left = ProvablyAtMost(a, f->left + b.offset());
    return left == (f->kind == Kind::kMax) ? left : ProvablyAtMost(a, f->right + b.offset());
  }
  return false;
}

bool DependsOnData(const Size& size) {
  std::set<std::string> symbols;
  size.CollectSymbols(symbols);
  return std::ranges::any_of(
      symbols, [](const std::string& name) { return name.starts_with(kFoundPrefix); });
}

Size Product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies<>());
}

Shape ToShape(const std::vector<int64_t>& dims) { return {dims.begin(), dims.end()}; }

std::optional<std::vector<int64_t>> ConstantDims(const Shape& shape) {
  std::vector<int64_t> dims;
  for (const Size& size : shape) {
    if (!size.constant()) return std::nullopt;
    dims.push_back(size.offset());
  }
  return dims;
}

}  // namespace ferry
