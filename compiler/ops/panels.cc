#include "compiler/ops/panels.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "compiler/loop/formulas.h"
#include "compiler/loop/words.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Opcode;
using enum PanelFormat::Kind;

struct Row {
  std::string_view name;
  DType left, right;
  int group;
};

// By kind.
constexpr auto kRows = std::to_array<Row>({
    {"", DType::kFloat32, DType::kFloat32, 1},
    {"s16", DType::kInt16, DType::kInt16, 1},
    {"s16x2", DType::kInt16, DType::kInt32, 2},
    {"u8s8", DType::kUInt8, DType::kInt32, 4},
    {"s8s8", DType::kInt8, DType::kInt32, 4},
    {"and", DType::kUInt32, DType::kUInt32, 1},
    {"xor", DType::kUInt32, DType::kUInt32, 1},
    {"codes", DType::kFloat32, DType::kInt32, 1},
});

const Row& RowFor(PanelFormat::Kind kind) { return kRows.at(static_cast<size_t>(kind)); }

Expr Combined(PanelFormat::Kind kind, const Expr& left, const Expr& right) {
  return kind == kCommonBits ? left & right : left ^ right;
}

}  // namespace

PanelFormat PanelFormat::Of(const Call& c) {
  const std::vector<std::string> words = absl::StrSplit(c.String("format"), ' ');
  const auto* row = std::ranges::find(kRows, words[0], &Row::name);
  PanelFormat format{static_cast<Kind>(row - kRows.begin())};
  bool is_valid = row != kRows.end() && words.size() == 1;
  if (format.kind == kCodes) {
    is_valid = (words.size() == 3 || words.size() == 4) &&
               absl::SimpleAtoi(words[1], &format.bits) && (format.bits == 4 || format.bits == 8) &&
               absl::SimpleAtoi(words[2], &format.block) && format.block > 0 &&
               format.block % format.codes_per_word() == 0 &&
               (words.size() == 3 || absl::SimpleAtoi(words[3], &format.zero.emplace()));
  }
  if (!is_valid) Fail("there is no format of panels \"%s\"", c.String("format"));
  return format;
}

std::string PanelFormat::Text() const {
  std::string text(RowFor(kind).name);
  if (kind == kCodes) absl::StrAppendFormat(&text, " %d %d", bits, block);
  if (zero) absl::StrAppendFormat(&text, " %d", *zero);
  return text;
}

int PanelFormat::group() const { return RowFor(kind).group; }

Size PanelFormat::RowsFor(const Size& depth) const {
  return kind == kCodes ? CeilDiv(depth, block) * block_rows() : depth / group();
}

DType PanelFormat::SumType(const Call& c) const {
  if (kind == kPlain) return CommonType(c, Takes::kNumbers);
  if (c.In(0).dtype != RowFor(kind).left || c.In(1).dtype != RowFor(kind).right)
    Fail("%s and %s do not suit the format \"%s\"", c.Describe(0), c.Describe(1), Text());
  return kind == kCodes ? DType::kFloat32 : DType::kInt32;
}

Expr PanelFormat::Term(const Expr& left, const Expr& k, const RowReader& read) const {
  const Expr right = Right(k / group(), read);
  if (kind == kPlain || kind == kCodes) return left * right;
  if (counts_bits()) return Cast(DType::kInt32, Popcount(Combined(kind, left, right)));
  return Cast(DType::kInt32, left) * (kind == kShorts
                                          ? Cast(DType::kInt32, right)
                                          : SignedField(right, 32 / group(), k % group()));
}

Expr PanelFormat::RowOf(const Expr& step) const {
  if (kind != kCodes) return step;
  return step / codes_per_word() + (step / block + 1) * header_rows();
}

// A code becomes a float where it lies: under the exponent that makes its lowest bit worth 1, it
// reads as a power of two plus the code. That takes neither a shift of its own nor a conversion.
Expr PanelFormat::Right(const Expr& step, const RowReader& read) const {
  Expr word = read(RowOf(step));
  if (kind != kCodes) return word;
  const auto real = [](const Expr& x) { return Bitcast(DType::kFloat32, x); };
  const Expr first_bit = step % codes_per_word() * bits;
  const Expr place = Cast(DType::kInt32, first_bit % 16);
  const Expr half = word >> Cast(DType::kInt32, first_bit / 16 * 16);
  const Expr power = (127 + 23 - place) << 23;
  const Expr raised = real((half & (Expr((1 << bits) - 1) << place)) | power);
  const Expr header = step / block * block_rows();
  const Expr offset = zero ? loop::Constant(DType::kFloat32, *zero) : real(read(header + 1));
  return (raised - (real(power) + offset)) * real(read(header));
}

Expr PanelFormat::MultiplyAdd(const Expr& left, const Expr& right, const Expr& sum) const {
  switch (kind) {
    case kPairs: return Apply(Opcode::kDotPairs, {left, right, sum});
    case kUnsignedBytes: return Apply(Opcode::kDotUnsigned, {left, right, sum});
    case kSignedBytes: return Apply(Opcode::kDotSigned, {left, right, sum});
    case kCommonBits:
    case kDifferentBits: return MultiplyAddAll({left}, {right}, sum);
    default: return MulAdd(Cast(sum.dtype(), left), Cast(sum.dtype(), right), sum);
  }
}

Expr PanelFormat::MultiplyAddAll(const std::vector<Expr>& left, const std::vector<Expr>& right,
                                 Expr sum) const {
  if (counts_bits()) {
    std::vector<Expr> words(left.size());
    for (size_t i = 0; i < left.size(); ++i) words[i] = Combined(kind, left[i], right[i]);
    return sum + Cast(DType::kInt32, Apply(Opcode::kPopcount, words));
  }
  // Right() gives a whole number times the scale that they share. A longer run of multiply-adds
  // would have the core wait for each.
  constexpr size_t kRun = 4;
  for (size_t first = 0; first < left.size(); first += kRun) {
    Expr run = left[first] * right[first].arg(0);
    for (size_t i = first + 1; i < std::min(first + kRun, left.size()); ++i)
      run = MulAdd(left[i], right[i].arg(0), run);
    sum = MulAdd(run, right[0].arg(1), sum);
  }
  return sum;
}

}  // namespace ferry
