// The few things that running kernels needs of the processor itself.

#pragma once

#include <xmmintrin.h>

#include <cstddef>

namespace ferry {

// Data this far apart is never falsely shared, though processors fetch cache lines in pairs.
inline constexpr size_t kSharingDistance = 128;

// Tells the processor that this thread is spinning.
inline void Pause() { _mm_pause(); }

// While it lives, this thread computes as kernels expect: rounding to nearest, with no traps, and
// with denormals, which can be a hundred times slower, flushed to zero.
class KernelFloatMode {
 public:
  KernelFloatMode() : saved_(_mm_getcsr()) {
    _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_NEAREST | _MM_FLUSH_ZERO_ON | kDenormalsAreZero);
  }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;
  ~KernelFloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kDenormalsAreZero = 0x40;

  unsigned saved_;
};

}  // namespace ferry
