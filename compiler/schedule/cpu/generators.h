// The kernel generators for CPUs, one for each class of kernel.

#pragma once

#include "compiler/loop/stmt.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/target/target.h"

namespace ferry::cpu {

// Register-tiled packed_matmul and packed_conv.
loop::Kernel GenerateContraction(const FusedKernel& fused, const Target& target);

// A depthwise_conv that suits DepthwiseTile.
loop::Kernel GenerateDepthwise(const FusedKernel& fused, const Target& target);

// Vectorised loops around the compute definition. This is right for any kernel, and fast for
// elementwise operators, copies, reductions, norms and pools.
loop::Kernel GenerateLoopNest(const FusedKernel& fused, const Target& target);

}  // namespace ferry::cpu
