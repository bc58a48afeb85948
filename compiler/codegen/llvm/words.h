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

// For armv7, once it is optimised. LLVM widens an int16 before it fills a vector with it, and then
// no longer finds vmlal.
void UseLongMultiplies(llvm::Function& function);

}  // namespace ferry
