// The kernel generators for CPUs, one for each class of kernel.

#pragma once

#include "compiler/loop/stmt.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/target/target.h"

namespace ferry::cpu {

// Chooses among the generators below.
loop::Kernel Generate(const FusedKernel& fused, const Target& target);

// Register-tiled packed_matmul and packed_conv.
loop::Kernel GenerateContraction(const FusedKernel& fused, const Target& target);

// A depthwise_conv that CanTileDepthwise() accepts.
bool CanTileDepthwise(const Node& depthwise);
loop::Kernel GenerateDepthwise(const FusedKernel& fused, const Target& target);

// A loop nest for each input of a concat.
loop::Kernel GenerateConcat(const FusedKernel& fused, const Target& target);

// Vectorised loops around the compute definition. This is right for any kernel, and fast for
// elementwise operators, copies, reductions, norms and pools.
loop::Kernel GenerateLoopNest(const FusedKernel& fused, const Target& target);

}  // namespace ferry::cpu
