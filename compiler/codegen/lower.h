// The last steps in the loop IR, before an emitter takes a kernel.

#pragma once

#include <set>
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
  // The buffers that it stores to.
  std::set<loop::Buffer> written;
  // In each task.
  int threads = 1;
  bool uses_float64 = false;
  // It has a dot product or a popcount that is an instruction of the target's.
  bool uses_words = false;
};

// Throws Error if the target's indices are too narrow.
LoweredKernel Lower(loop::Kernel kernel, const Target& target);

// A GPU's thread moves up to this many bytes at once, if they are aligned to their size.
inline constexpr int kRunBytes = 16;

// The length of the aligned runs of consecutive elements, each with one mask, that an access has.
int AlignedRun(const loop::Expr& index, const loop::Expr& mask);

}  // namespace ferry
