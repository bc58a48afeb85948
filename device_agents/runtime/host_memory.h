// Sparing the machine's main memory, for every back end that takes some.

#pragma once

#include <cstddef>
#include <cstdint>

#include "common/bytes.h"

namespace ferry {

// Throws Error, with both counts, if `needed` bytes are more than the process can still take plus
// the `reusable` bytes that it would give up. Linux would lend them, and later kill the process.
// Once this has returned, `needed` fits in a size_t.
void RequireMemory(int64_t needed, int64_t reusable, const char* purpose);

// Copies piece by piece, so that a mapped file and its copy are never both resident.
void CopyBlob(const Bytes& blob, std::byte* destination);

}  // namespace ferry
