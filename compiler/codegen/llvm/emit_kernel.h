// The loop IR as LLVM IR.

#pragma once

#include "compiler/codegen/lower.h"
#include "compiler/target/target.h"

namespace llvm {
class Module;
}

namespace ferry {

// Adds a function with the signature in device_agents/cpu/kernel_abi.h.
void EmitKernel(const LoweredKernel& kernel, const Target& target, llvm::Module& module);

}  // namespace ferry
