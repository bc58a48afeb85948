// The text form of size expressions.

#include <algorithm>
#include <charconv>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "common/size.h"
#include "common/status.h"

namespace ferry {
namespace {

using Kind = Size::Factor::Kind;

constexpr int kMaxNesting = 100;

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

std::string SymbolText(const std::string& name) {
  const bool plain = !name.empty() && !absl::ascii_isdigit(name[0]) && name != "min" &&
                     name != "max" && std::ranges::all_of(name, IsNameCharacter);
  return plain ? name : '"' + absl::Utf8SafeCEscape(name) + '"';
}

std::string Operand(const Size& size) {
  return size.constant() >= 0 || size.symbol() ? ToString(size) : "(" + ToString(size) + ")";
}

std::string FactorText(const Size::Factor& factor, bool alone) {
  if (factor.kind == Kind::kSymbol) return SymbolText(factor.name);
  if (factor.kind == Kind::kQuotient) {
    const std::string text = Operand(factor.left) + "/" + Operand(factor.right);
    return alone ? text : "(" + text + ")";
  }
  return absl::StrFormat("%s(%s, %s)", factor.kind == Kind::kMin ? "min" : "max",
                         ToString(factor.left), ToString(factor.right));
}

// Appends a term with its sign, given the text of its factors.
void AppendTerm(int64_t coefficient, const std::string& factors, std::string& text) {
  std::string digits = std::to_string(coefficient);
  // The least int64 keeps its sign, as its magnitude alone would not parse.
  const bool subtract = coefficient < 0 && coefficient != std::numeric_limits<int64_t>::min();
  if (!text.empty()) {
    text += subtract ? " - " : " + ";
  } else if (subtract) {
    text += "-";
  }
  if (subtract) digits.erase(0, 1);
  if (factors.empty() || digits != "1") text += digits + (factors.empty() ? "" : "*");
  text += factors;
}

class Parser {
 public:
  explicit Parser(std::string_view& text) : text_(text) {}

  Size Sum() {
    Size sum = Term();
    while (true) {
      if (Take('+')) {
        sum = sum + Term();
      } else if (Take('-')) {
        sum = sum - Term();
      } else {
        return sum;
      }
    }
  }

 private:
  Size Term() {
    Size product = Nested();
    while (true) {
      if (Take('*')) {
        product = product * Nested();
      } else if (Take('/')) {
        product = product / Nested();
      } else {
        return product;
      }
    }
  }

  Size Nested() {
    if (++depth_ > kMaxNesting) Fail("a size nests more than %d deep", kMaxNesting);
    Size size = Primary();
    --depth_;
    return size;
  }

  Size Primary() {
    text_.remove_prefix(Blanks());
    int64_t number = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), number);
    if (error == std::errc::result_out_of_range) Fail("a size does not fit in 64 bits");
    if (error == std::errc()) {
      text_.remove_prefix(end - text_.data());
      return number;
    }
    if (Take('-')) return -Nested();
    if (Take('"')) return Size::Symbol(RestOfString());
    if (Take('(')) return SumBefore(')');
    const std::string name(text_.begin(), std::ranges::find_if_not(text_, IsNameCharacter));
    if (name.empty()) Fail("expected a size: a number, a symbol, or arithmetic on them");
    text_.remove_prefix(name.size());
    if (name != "min" && name != "max") return Size::Symbol(name);
    Expect('(');
    const Size left = SumBefore(',');
    const Size right = SumBefore(')');
    return name == "min" ? Min(left, right) : Max(left, right);
  }

  Size SumBefore(char closing) {
    Size size = Sum();
    Expect(closing);
    return size;
  }

  std::string RestOfString() {
    size_t end = 0;
    while (end < text_.size() && text_[end] != '"') end += text_[end] == '\\' ? 2 : 1;
    std::string name;
    if (end >= text_.size() || !absl::CUnescape(std::string(text_.substr(0, end)), &name)) {
      Fail("a quoted symbol has a bad escape or no closing quote");
    }
    text_.remove_prefix(end + 1);
    return name;
  }

  size_t Blanks() const { return std::min(text_.find_first_not_of(" \t"), text_.size()); }

  bool Take(char c) {
    if (!text_.substr(Blanks()).starts_with(c)) return false;
    text_.remove_prefix(Blanks() + 1);
    return true;
  }

  void Expect(char c) {
    if (!Take(c)) Fail("expected '%c' in a size", c);
  }

  std::string_view& text_;
  int depth_ = 0;
};

}  // namespace

std::string ToString(const Size& size) {
  std::string text;
  for (const Size::Term& term : size.terms()) {
    const bool alone = term.coefficient == 1 && term.factors.size() == 1;
    const auto append = [&](std::string* out, const Size::Factor& factor) {
      *out += FactorText(factor, alone);
    };
    AppendTerm(term.coefficient, absl::StrJoin(term.factors, "*", append), text);
  }
  if (text.empty() || size.offset() != 0) AppendTerm(size.offset(), "", text);
  return text;
}

std::string ToString(const Shape& shape) {
  const auto append = [](std::string* out, const Size& size) { *out += ToString(size); };
  return "[" + absl::StrJoin(shape, ",", append) + "]";
}

Size ConsumeSize(std::string_view& text) { return Parser(text).Sum(); }

Size ParseSize(std::string_view text) {
  Size size = ConsumeSize(text);
  if (text.find_first_not_of(" \t") != std::string_view::npos) {
    Fail("unexpected \"%s\" after a size", text.substr(0, 20));
  }
  return size;
}

}  // namespace ferry
