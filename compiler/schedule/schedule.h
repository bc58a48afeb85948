// Chooses a generator for each kernel, and says how to launch what it makes.

#pragma once

#include <cstdint>
#include <vector>

#include "compiler/loop/stmt.h"
#include "compiler/ops/panels.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/target/target.h"

namespace ferry {

// One launch of a kernel.
struct Dispatch {
  // The part of a buffer that it sees, in bytes.
  struct Window {
    loop::Buffer buffer;
    int64_t offset, bytes;
  };

  Size tasks;
  // Values for symbols that belong to the kernel, and not to the graph.
  SymbolValues symbols;
  std::vector<Window> windows;
};

struct ScheduledKernel {
  // It has only the buffers that it uses.
  loop::Kernel kernel;
  std::vector<Dispatch> dispatches;
};

// The default schedule follows an operator's definition to the letter, so it can judge the others.
enum class Schedules : uint8_t { kFastest, kDefault };

// Kernels that together compute a fused node; none if its result is empty. Throws Error if the
// target's limits do not allow it.
std::vector<ScheduledKernel> Schedule(const FusedKernel& fused, const Target& target,
                                      Schedules schedules);

// The columns in each panel of the right operand, for a product of this size.
int PanelWidth(const Target& target, DType dtype, const PanelFormat& format, const Size& rows,
               const Size& columns);
// Whether the target has a fast kernel for panels of this width.
bool IsPanelWidth(const Target& target, DType dtype, int64_t width);

}  // namespace ferry
