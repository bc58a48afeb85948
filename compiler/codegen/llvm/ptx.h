// PTX for CUDA kernels.

#pragma once

#include <functional>
#include <vector>

#include "common/bytes.h"
#include "compiler/codegen/lower.h"
#include "compiler/dump.h"
#include "compiler/target/target.h"

namespace ferry {

// One PTX module, with an entry under each kernel's name. `progress` is told, on the calling
// thread, how many kernels are done. Throws Error.
Bytes CompilePtx(const std::vector<LoweredKernel>& kernels, const Target& target, const Dump& dump,
                 const std::function<void(int done)>& progress);

}  // namespace ferry
