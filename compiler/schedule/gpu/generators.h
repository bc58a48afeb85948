// The kernel generators for GPUs of every kind, one for each class of kernel. They read only the
// limits and traits in GpuTarget.

#pragma once

#include <vector>

#include "compiler/loop/stmt.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/target/target.h"

namespace ferry::gpu {

// The elements that one load or store can move.
inline constexpr int kLanes = 4;

// Tiled packed_matmul, and packed_conv as an implicit matrix product.
loop::Kernel GenerateContraction(const FusedKernel& fused, const GpuTarget& gpu);

// A depthwise_conv that suits DepthwiseTile.
loop::Kernel GenerateDepthwise(const FusedKernel& fused, const GpuTarget& gpu);

// The compute definition, with a thread for each element or a team of threads for each row that is
// reduced. This is right for any kernel. Each input of a concat gets a kernel of its own.
std::vector<loop::Kernel> GenerateLoopNests(const FusedKernel& fused, const GpuTarget& gpu);

}  // namespace ferry::gpu
