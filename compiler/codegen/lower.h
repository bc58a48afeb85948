// The last steps in the loop IR, before an emitter takes a kernel.

#pragma once

#include <string>
#include <vector>

#include "compiler/loop/stmt.h"
#include "compiler/target/target.h"

namespace ferry {

struct LoweredKernel {
  // Uses only the operations that the target has.
  loop::Kernel kernel;
  // Its symbolic sizes less their offsets, which each launch evaluates and passes in this order.
  std::vector<Size> scalars;
  // The messages of its checks. A check that fails reports its place here, counting from 1.
  std::vector<std::string> errors;
  bool uses_float64 = false;
};

LoweredKernel Lower(loop::Kernel kernel, const Target& target);

}  // namespace ferry
