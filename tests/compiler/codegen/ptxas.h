// Checks PTX with NVIDIA's assembler, which needs no GPU.

#pragma once

#include "common/module.h"

namespace ferry {

// Whether the build found ptxas.
bool HasPtxas();

// Fails the test unless ptxas takes the first variant's code with no warning, and keeps all of each
// contraction's variables in registers.
void ExpectAssembles(const Module& module);

}  // namespace ferry
