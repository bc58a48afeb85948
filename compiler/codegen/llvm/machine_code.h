// Runs LLVM on kernels.

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/codegen/lower.h"
#include "compiler/target/target.h"

namespace ferry {

enum class FileType : uint8_t { kObject, kAssembly };

// The contents of one file that defines each kernel under its name. Throws Error.
std::string CompileFile(std::span<const LoweredKernel> kernels, const Target& target,
                        FileType type);

// The same on several threads, with a few kernels in each file. There is always at least one file,
// and the bytes do not depend on the count of threads. `progress` is told, on the calling thread,
// how many kernels are done.
std::vector<std::string> CompileFiles(std::span<const LoweredKernel> kernels, const Target& target,
                                      FileType type, const std::function<void(int done)>& progress);

// An object file of the routines that LLVM calls where a 32-bit target lacks an instruction.
std::string CompileHelpers(const Target& target);

}  // namespace ferry
