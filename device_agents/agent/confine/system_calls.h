// The system calls that a worker may make, which a seccomp filter holds it to.

#pragma once

#include <cstdint>

namespace ferry {

// Each includes those before it.
enum class Needs : uint8_t { kNothing, kDriver, kDriverAndCompiler };

// For every thread of the process. Any other call then fails with EPERM. Returns false if the
// system has no seccomp.
bool RestrictSystemCalls(Needs needs);

}  // namespace ferry
