// The loop IR as LLVM IR.

#pragma once

#include "compiler/codegen/lower.h"
#include "compiler/target/target.h"

namespace llvm {
class Module;
}

namespace ferry {

// Adds a function with the signature in device_agents/cpu/kernel_abi.h.
void EmitCpuKernel(const LoweredKernel& kernel, const Target& target, llvm::Module& module);

// Adds an NVPTX kernel with the parameters in device_agents/cuda/kernel_abi.h.
void EmitCudaKernel(const LoweredKernel& kernel, const Target& target, llvm::Module& module);

// Defines the routines of ARM's run-time ABI that kernels may call.
void EmitHelpers(llvm::Module& module);

}  // namespace ferry
