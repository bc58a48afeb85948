// Size expressions: dimensions, byte counts and task counts over named symbols, such as `4*n + 1`.
// The compiler reasons with them, and the runtime evaluates them.

#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ferry {

using SymbolValues = std::map<std::string, int64_t>;

// An integer polynomial whose factors are symbols, quotients, minima and maxima. It is kept in a
// canonical form, so sizes that are equal by the rules of a ring compare equal. Symbols are never
// negative. Division rounds down, and by zero gives 0, except that a symbolic divisor which cancels
// is taken not to be zero: n*m / n is m. Overflow throws Error.
class Size {
 public:
  struct Factor;
  struct Term;

  Size(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  static Size Symbol(std::string name);

  // The value, if it depends on no symbol.
  std::optional<int64_t> constant() const;
  // The name, if this is one symbol alone.
  std::optional<std::string> symbol() const;

  // The size is offset() plus the sum of terms().
  int64_t offset() const { return constant_; }
  const std::vector<Term>& terms() const;

  void CollectSymbols(std::set<std::string>& symbols) const;
  // Replaces the symbols that `values` names.
  Size Substitute(const SymbolValues& values) const;
  // Throws Error if a symbol has no value.
  int64_t Evaluate(const SymbolValues& values) const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator/(const Size& a, const Size& b);
  friend Size Min(const Size& a, const Size& b);
  friend Size Max(const Size& a, const Size& b);

  // Sameness of form. Unequal sizes may still have equal values.
  friend bool operator==(const Size& a, const Size& b);
  // An arbitrary but fixed order of forms; see ProvablyAtMost() for the order of values.
  friend std::strong_ordering CompareForms(const Size& a, const Size& b);

 private:
  Size(int64_t constant, std::vector<Term> terms);
  static Size Of(Factor factor);

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;  // Sorted by factors; null when there are none.
};

struct Size::Factor {
  enum class Kind : uint8_t { kSymbol, kQuotient, kMin, kMax };
  Kind kind;
  std::string name;  // Of a symbol.
  Size left, right;  // Of the others.
};

struct Size::Term {
  int64_t coefficient;          // Never 0.
  std::vector<Factor> factors;  // Sorted; never empty.
};

Size operator-(const Size& a);
Size operator-(const Size& a, const Size& b);
Size operator%(const Size& a, const Size& b);
Size CeilDiv(const Size& a, const Size& b);
Size Min(const Size& a, const Size& b);
Size Max(const Size& a, const Size& b);

// True only if a <= b for all values of the symbols. It may miss a proof.
bool ProvablyAtMost(const Size& a, const Size& b);

// A symbol whose name starts so is *found*: it takes its value from data, during a run.
inline constexpr char kFoundPrefix = '#';
bool DependsOnData(const Size& size);

// Division and remainder as Size defines them, for plain numbers.
int64_t FloorDiv(int64_t a, int64_t b);
int64_t FloorMod(int64_t a, int64_t b);

// The text form: integers, symbols, + - * /, parentheses, min(a, b) and max(a, b). A symbol that
// is not an identifier stands in double quotes, with C escapes.
std::string ToString(const Size& size);
// Parses all of `text`. Throws Error.
Size ParseSize(std::string_view text);
// Parses the longest size at the start of `text`, and removes it. Throws Error.
Size ConsumeSize(std::string_view& text);

using Shape = std::vector<Size>;

Size Product(const Shape& shape);
// "[batch,3,224,224]".
std::string ToString(const Shape& shape);
Shape ToShape(const std::vector<int64_t>& dims);
// The dimensions, if all are constant.
std::optional<std::vector<int64_t>> ConstantDims(const Shape& shape);

}  // namespace ferry
