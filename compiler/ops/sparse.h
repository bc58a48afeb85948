// What the generator of sparse products needs of sparse_block_product.

#pragma once

#include "compiler/graph/op.h"

namespace ferry {

// The view of its operands, whichever way the dense one lies.
class SparseProduct {
 public:
  explicit SparseProduct(const Call& c) : c_(c), by_columns_(c.Flag("by_columns")) {}

  bool by_columns() const { return by_columns_; }
  // From an order with the dense operand's row first, to the order in memory, and back.
  template <typename List>
  List Stored(const List& i) const {
    return by_columns_ ? List{i[1], i[2], i[0]} : i;
  }
  template <typename List>
  List Plain(const List& i) const {
    return by_columns_ ? List{i[2], i[0], i[1]} : i;
  }

  // Of a row of blocks.
  Expr Begin(const Expr& row) const;
  Expr Length(const Expr& row) const;
  Expr Column(const Expr& entry) const;

 private:
  const Call& c_;
  const bool by_columns_;
};

}  // namespace ferry
