// What the panels of a packed contraction hold, and how they meet its left operand.

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "compiler/graph/op.h"

namespace ferry {

struct PanelFormat {
  enum class Kind : uint8_t {
    kPlain,  // The type of the left operand.
    // These give int32 sums. All but the first have a word for several steps of depth.
    kShorts,         // int16 by int16.
    kPairs,          // The same.
    kUnsignedBytes,  // uint8 by int8.
    kSignedBytes,    // int8 by int8.
    // Both operands are uint32, and these count bits.
    kCommonBits,
    kDifferentBits,
    // float32 by unsigned codes of `bits`, which stand for (code - zero) * scale. For each `block`
    // of depth there is a row of scales, then one of zeros unless all are `zero`, and then words.
    kCodes,
  };

  // The "format" attribute of a node, which is empty for kPlain.
  static PanelFormat Of(const Call& c);
  std::string Text() const;

  // The elements of the left operand that one word of a panel meets at once.
  int group() const;
  // The rows of a panel for so many elements of depth.
  Size RowsFor(const Size& depth) const;
  // Checks the operands' types, and gives that of the sums.
  DType SumType(const Call& c) const;

  // Gives one column's element in a row of the panel.
  using RowReader = std::function<Expr(const Expr& row)>;
  // The term of the sum at element `k` of the depth.
  Expr Term(const Expr& left, const Expr& k, const RowReader& read) const;

  // For generators, which take a group of elements in each step of depth: the row that a step
  // reads, its right operand, and the sum after it.
  Expr RowOf(const Expr& step) const;
  Expr Right(const Expr& step, const RowReader& read) const;
  Expr MultiplyAdd(const Expr& left, const Expr& right, const Expr& sum) const;
  // The same for the steps of one word of codes, or for a few of bits, with less work than each
  // would take by itself.
  Expr MultiplyAddAll(const std::vector<Expr>& left, const std::vector<Expr>& right,
                      Expr sum) const;

  bool counts_bits() const { return kind == Kind::kCommonBits || kind == Kind::kDifferentBits; }
  int codes_per_word() const { return kind == Kind::kCodes ? 32 / bits : 1; }
  int header_rows() const { return zero ? 1 : 2; }
  int64_t block_rows() const { return header_rows() + (block / codes_per_word()); }

  Kind kind = Kind::kPlain;
  int bits = 0;
  int64_t block = 0;
  std::optional<int> zero;
};

}  // namespace ferry
