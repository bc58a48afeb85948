#include "compiler/onnx/size_arithmetic.h"

#include <algorithm>

#include "common/status.h"

namespace ferry::onnx_import {
namespace {

// The longest term that is a multiple of one quotient by a positive constant. No other such term
// has it within.
const Size::Term* OutermostQuotient(const Size& size) {
  const Size::Term* outermost = nullptr;
  size_t longest = 0;
  for (const Size::Term& term : size.terms()) {
    const Size::Factor& factor = term.factors[0];
    if (term.factors.size() != 1 || factor.kind != Size::Factor::Kind::kQuotient ||
        factor.right.constant() < 1)
      continue;
    if (const size_t length = ToString(factor.left).size(); length > longest) {
      outermost = &term;
      longest = length;
    }
  }
  return outermost;
}

// Removes each quotient in turn, as c*(x/c) lies from x - c + 1 to x. This bounds remainders.
bool NeverNegativeByQuotients(Size size) {
  constexpr int kMaxSteps = 6;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Size::Term* term = OutermostQuotient(size);
    if (term == nullptr) break;
    const Size x = term->factors[0].left;
    const Size c = term->factors[0].right;
    const int64_t k = term->coefficient;
    // A whole number is not negative if c times it is above -c.
    size = c * (size - k * (x / c)) + k * (k > 0 ? x - c + 1 : x) + c - 1;
    if (ProvablyAtMost(0, size)) return true;
  }
  return false;
}

}  // namespace

void SizeArithmetic::NoteNeverNegative(const Size& size) {
  if (size.constant() || NeverNegative(size)) return;
  least_offsets_.insert_or_assign(size - size.offset(), size.offset());
}

bool SizeArithmetic::NeverNegative(const Size& size) const {
  if (size.constant()) return size.offset() >= 0;
  if (ProvablyAtMost(0, size)) return true;
  const auto found = least_offsets_.find(size - size.offset());
  if (found != least_offsets_.end() && found->second <= size.offset()) return true;
  return Catch([&] { return NeverNegativeByQuotients(size); }).value_or(false);
}

std::optional<Size> SizeArithmetic::Apply(std::string_view op, DType result,
                                          const std::vector<Size>& operands) {
  const Size& a = operands.front();
  if (op == "cast") return result == DType::kBool ? 1 - Equal(a, 0) : a;
  if (op == "negative") return -a;
  if (op == "abs") return NeverNegative(a) ? a : Max(a, -a);
  if (op == "logical_not") return 1 - a;
  if (op == "where") return a * operands[1] + (1 - a) * operands[2];
  if (operands.size() != 2) return std::nullopt;

  std::optional<Size> size = ApplyBinary(op, a, operands[1]);
  if (size && op != "subtract" && NeverNegative(a) && NeverNegative(operands[1])) {
    NoteNeverNegative(*size);
  }
  return size;
}

std::optional<Size> SizeArithmetic::ApplyBinary(std::string_view op, const Size& a, const Size& b) {
  if (op == "add") return a + b;
  if (op == "subtract") return a - b;
  if (op == "multiply") return a * b;
  if (op == "divide") return Divide(a, b);
  if (op == "mod" && NeverNegative(a) && b.constant() > 0) return a % b;
  if (op == "maximum" || op == "logical_or") return Max(a, b);
  if (op == "minimum" || op == "logical_and") return Min(a, b);
  if (op == "equal") return Equal(a, b);
  if (op == "less") return Less(a, b);
  if (op == "greater") return Less(b, a);
  if (op == "less_equal") return 1 - Less(b, a);
  if (op == "greater_equal") return 1 - Less(a, b);
  return std::nullopt;
}

Size SizeArithmetic::Less(const Size& a, const Size& b) const {
  if (NeverNegative(a - b)) return 0;
  if (NeverNegative(b - a - 1)) return 1;
  return Min(Max(b - a, 0), 1);
}

Size SizeArithmetic::Equal(const Size& a, const Size& b) const {
  return 1 - Less(a, b) - Less(b, a);
}

// The operator truncates, while the division of sizes rounds down.
std::optional<Size> SizeArithmetic::Divide(const Size& a, const Size& b) {
  if (b == 0 || (!NeverNegative(b) && !NeverNegative(-b))) return std::nullopt;
  const int sign = NeverNegative(b) ? 1 : -1;
  const Size divisor = sign * b;
  if (!NeverNegative(a) && a % divisor != 0) {
    return sign * (Max(a, 0) / divisor - Max(-a, 0) / divisor);
  }
  NoteNeverNegative(a % divisor);
  return sign * (a / divisor);
}

}  // namespace ferry::onnx_import
