// Memory planning: placing buffers in one arena, so that those alive together never overlap.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ferry {

// The first and the last step that use a buffer.
struct Lifetime {
  int first = 0;
  int last = 0;
};

struct ArenaBuffer {
  int64_t bytes = 0;
  Lifetime lifetime;
};

struct ArenaLayout {
  // One for each buffer, each a multiple of Bytes::kAlignment.
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Places the largest buffers first, each in the tightest gap that it fits. It takes time in
// proportion to buffers * log(steps), however they overlap. Throws Error if the sizes overflow.
ArenaLayout LayOutArena(std::span<const ArenaBuffer> buffers);

// The sum of two counts of bytes. Throws Error, as for a lack of memory, if it overflows.
int64_t AddBytes(int64_t a, int64_t b);

// Rounds up, and throws as AddBytes() does.
int64_t AlignBytes(int64_t bytes, int64_t alignment);

}  // namespace ferry
