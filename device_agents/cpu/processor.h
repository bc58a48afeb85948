// The few things that running kernels needs of the processor itself.

#pragma once

#include <cstddef>
#include <cstdint>

namespace ferry {

// Data this far apart is never falsely shared, though processors fetch cache lines in pairs.
inline constexpr size_t kSharingDistance = 128;

// Pause() tells the processor that this thread is spinning. A float mode is the register that
// controls rounding, traps and denormals.
#if defined(__x86_64__)

inline void Pause() { __builtin_ia32_pause(); }
inline uintptr_t FloatMode() { return __builtin_ia32_stmxcsr(); }
inline void SetFloatMode(uintptr_t mode) { __builtin_ia32_ldmxcsr(mode); }
// Flush results to zero; mask the six traps; read denormals as zero.
inline constexpr uintptr_t kKernelFloatMode = 0x8000 | 0x1f80 | 0x40;

#elif defined(__aarch64__)

inline void Pause() { asm volatile("yield"); }
inline uintptr_t FloatMode() {
  uintptr_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void SetFloatMode(uintptr_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
inline constexpr uintptr_t kKernelFloatMode = 1 << 24;  // Flush to zero.

#elif defined(__arm__)

inline void Pause() { asm volatile("yield"); }
inline uintptr_t FloatMode() { return __builtin_arm_get_fpscr(); }
inline void SetFloatMode(uintptr_t mode) { __builtin_arm_set_fpscr(mode); }
inline constexpr uintptr_t kKernelFloatMode = 1 << 24;  // Flush to zero.

#elif defined(__riscv)

inline void Pause() { asm volatile(""); }
inline uintptr_t FloatMode() {
  uintptr_t mode = 0;
  asm volatile("frcsr %0" : "=r"(mode));
  return mode;
}
inline void SetFloatMode(uintptr_t mode) { asm volatile("fscsr %0" : : "r"(mode)); }
inline constexpr uintptr_t kKernelFloatMode = 0;  // It cannot flush.

#endif

// While it lives, this thread computes as kernels expect: rounding to nearest, with no traps, and
// with denormals, which can be a hundred times slower, flushed to zero.
class KernelFloatMode {
 public:
  KernelFloatMode() : saved_(FloatMode()) { SetFloatMode(kKernelFloatMode); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;
  ~KernelFloatMode() { SetFloatMode(saved_); }

 private:
  uintptr_t saved_;
};

}  // namespace ferry
