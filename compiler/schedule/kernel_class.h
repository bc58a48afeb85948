// The classes of kernel, each of which has a generator of its own.

#pragma once

#include <cstdint>

#include "compiler/schedule/fused_kernel.h"
#include "compiler/target/target.h"

namespace ferry {

enum class KernelClass : uint8_t {
  kContraction,
  kDepthwise,
  kWinograd,  // Either of its transforms.
  kSparse,
  kChain,
  kMultiplyAdds,
  kLoopNest,
};

KernelClass Classify(const FusedKernel& fused, const Target& target);

}  // namespace ferry
