// Kernels on tensors that are larger than a binding can reach.

#pragma once

#include "compiler/schedule/schedule.h"

namespace ferry::gpu {

// Where a buffer is too large, makes the kernel work through a window onto it, and replaces its one
// dispatch by several: each runs a range of tasks, with windows onto what those tasks touch. If
// even one task may read anywhere, as in a gather, each range runs once for each window, and makes
// just the elements whose sources lie in it.
//
// This needs known sizes. With symbols the kernel is left alone, and the runtime tests its sizes.
// Throws Error if no windows will do.
void FitBindings(ScheduledKernel& scheduled, const FusedKernel& fused, const GpuTarget& gpu);

}  // namespace ferry::gpu
