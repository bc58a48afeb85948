// The generator of multiply_adds, whose speed is a device's ceiling. Each thread keeps as many
// independent sums going as its registers hold.

#pragma once

#include "compiler/loop/stmt.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/target/target.h"

namespace ferry {

// A multiple of the elements in a task, on any target.
inline constexpr int64_t kMultiplyAddsGrain = 3 << 10;

bool FillsWholeTasks(const Node& multiply_adds);

loop::Kernel GenerateMultiplyAdds(const FusedKernel& fused, const Target& target);

}  // namespace ferry
