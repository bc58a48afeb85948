// Finding the launches that must wait for earlier ones, on a device that would overlap them.

#pragma once

#include <cstdint>
#include <map>
#include <span>

namespace ferry {

// The bytes from `begin` up to `end` of one allocation. They are memory rather than a buffer, as
// buffers take each other's places in an arena.
struct MemoryAccess {
  // Any number that tells the allocation from the others.
  uint64_t allocation = 0;
  int64_t begin = 0;
  int64_t end = 0;
  bool writes = false;
};

// Is shown the launches in order. A barrier completes all that came before it.
class HazardTracker {
 public:
  // Whether the next launch needs a barrier before it: since the last one, a launch has written
  // bytes that it reads or writes, or has read bytes that it writes.
  bool NeedsBarrier(std::span<const MemoryAccess> launch);

 private:
  class ByteSet {
   public:
    bool Overlaps(const MemoryAccess& access) const;
    void Add(const MemoryAccess& access);

   private:
    // For each allocation, disjoint ranges: from the end of each to its beginning.
    std::map<uint64_t, std::map<int64_t, int64_t>> ranges_;
  };

  ByteSet read_;
  ByteSet written_;
};

}  // namespace ferry
