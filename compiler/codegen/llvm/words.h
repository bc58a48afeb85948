// The instructions of each processor for the operations of compiler/loop/words.h.

#pragma once

#include <vector>

#include "compiler/loop/expr.h"
#include "compiler/target/target.h"
#include "llvm/IR/IRBuilder.h"

namespace ferry {

// Any opcode from kDotUnsigned to kPopcount that the target has.
llvm::Value* EmitWordOperation(llvm::IRBuilder<>& b, const Target& target, loop::Opcode opcode,
                               const std::vector<llvm::Value*>& x);

}  // namespace ferry
