// The loop IR's types and arithmetic in LLVM IR, as docs/arithmetic.md defines them.

#pragma once

#include <vector>

#include "compiler/loop/expr.h"
#include "llvm/IR/IRBuilder.h"

namespace ferry {

// Operands and results are LLVM values of TypeOf() their loop-IR types. A float16 is held as its
// bits, since it is only for storage.
class Arithmetic {
 public:
  Arithmetic(llvm::IRBuilder<>& builder, int index_bits) : b_(builder), index_bits_(index_bits) {}

  llvm::Type* TypeOf(loop::Type type) const;
  llvm::Value* Constant(const loop::Expr& constant) const;
  // Repeats a scalar in every lane, and leaves a vector as it is.
  llvm::Value* Spread(llvm::Value* value, int lanes) const;

  // Any opcode from kAdd to kSqrt, or a comparison, on operands of `type`.
  llvm::Value* Apply(loop::Opcode opcode, loop::Type type,
                     const std::vector<llvm::Value*>& x) const;
  llvm::Value* Cast(llvm::Value* value, loop::Type from, loop::Type to) const;
  llvm::Value* ReduceLanes(loop::Opcode combine, llvm::Value* vector, loop::Type type) const;
  // Rounds down. The divisor is not negative.
  llvm::Value* DivideIndex(llvm::Value* index, llvm::Value* divisor, bool may_be_negative) const;

 private:
  llvm::Value* ApplyFloat(loop::Opcode opcode, const std::vector<llvm::Value*>& x) const;
  llvm::Value* ApplyInteger(loop::Opcode opcode, loop::Type type,
                            const std::vector<llvm::Value*>& x) const;
  llvm::Value* FloatExtreme(bool minimum, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* RoundToOdd(llvm::Value* x, bool is_signed) const;
  llvm::Value* DivideInteger(llvm::Value* a, llvm::Value* b, bool is_signed) const;
  llvm::Value* Shift(loop::Opcode opcode, llvm::Value* a, llvm::Value* b, bool is_signed) const;

  llvm::IRBuilder<>& b_;
  int index_bits_;
};

}  // namespace ferry
