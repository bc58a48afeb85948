// The kernel generators for CPUs, one for each class of kernel. Each Generate function makes a
// whole kernel, and each Emit function adds to a chain the statements that make one band of it.

#pragma once

#include "compiler/loop/builder.h"
#include "compiler/schedule/cpu/lines.h"
#include "compiler/schedule/fused_kernel.h"
#include "compiler/target/target.h"

namespace ferry::cpu {

// The lines from `first` up to `end` of one batch. There are some, and at most `most`.
struct Band {
  Lines lines;
  Expr batch, first, end;
  int64_t most;
};

// Register-tiled packed_matmul and packed_conv.
loop::Kernel GenerateContraction(const FusedKernel& fused, const Target& target);
void EmitContraction(loop::Builder& b, const FusedKernel& fused, const Target& target,
                     const Band& band);

// A depthwise_conv that suits DepthwiseTile.
loop::Kernel GenerateDepthwise(const FusedKernel& fused, const Target& target);
void EmitDepthwise(loop::Builder& b, const FusedKernel& fused, const Target& target,
                   const Band& band);

// winograd_input and winograd_output.
loop::Kernel GenerateWinograd(const FusedKernel& fused, const Target& target);
void EmitWinograd(loop::Builder& b, const FusedKernel& fused, const Target& target,
                  const Band& band);

// A sparse_block_product whose blocks have a known shape.
loop::Kernel GenerateSparse(const FusedKernel& fused, const Target& target);

// Vectorised loops around the compute definition. This is right for any kernel but a chain, and
// fast for elementwise operators, copies, reductions, norms and pools.
loop::Kernel GenerateLoopNest(const FusedKernel& fused, const Target& target);
void EmitLoopNest(loop::Builder& b, const FusedKernel& fused, const Target& target,
                  const Band& band);

// Kernels that run strip by strip, with what passes between them in scratch.
loop::Kernel GenerateChain(const FusedKernel& fused, const Target& target);

}  // namespace ferry::cpu
