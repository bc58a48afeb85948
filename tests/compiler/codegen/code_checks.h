// Checks a GPU's code with the tools of the API's own makers, which need no GPU.

#pragma once

#include "common/module.h"

namespace ferry {

bool HasPtxas();

// Fails the test unless spirv-val passes each shader of the first variant; or, for CUDA and where
// ptxas is installed, unless that assembles it with no warning and keeps all of each contraction's
// variables in registers.
void ExpectValidCode(const Module& module);

}  // namespace ferry
