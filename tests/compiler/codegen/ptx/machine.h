// Runs a PTX kernel, one thread at a time, and refuses whatever a GPU might do otherwise.

#pragma once

#include <cstddef>
#include <span>

#include "tests/compiler/codegen/ptx/program.h"

namespace ferry::ptx {

// `parameters` points to each value, as for cuLaunchKernel. A global address is one of this
// process's own, and must lie in one of `memory`.
//
// Throws std::runtime_error at an access that is misaligned or out of bounds, a race for shared
// memory or a read of some that was never written, an ld.global.nc from a buffer that is written,
// and a barrier or shuffle that some of its threads do not reach.
void Launch(const Kernel& kernel, unsigned blocks, unsigned threads,
            std::span<const void* const> parameters, std::span<const std::span<std::byte>> memory);

}  // namespace ferry::ptx
