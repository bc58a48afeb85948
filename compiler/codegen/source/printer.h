// The walk that prints a kernel's statements and expressions, in any dialect.
//
// A GPU's threads are scalar, so each lane of a vector becomes a value of its own. Only memory is
// reached several elements at a time, where they are provably consecutive and aligned.

#pragma once

#include "compiler/codegen/lower.h"
#include "compiler/codegen/source/dialect.h"
#include "compiler/codegen/source/writer.h"

namespace ferry::source {

// Writes the body of the kernel's function to `out`, which `math` and `memory` also write to.
void PrintBody(const LoweredKernel& kernel, Arithmetic& math, Memory& memory, Writer& out);

}  // namespace ferry::source
