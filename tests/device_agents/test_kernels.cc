// The kernels of test_modules.h, built as a shared object that imports nothing.

#include <cstdint>

#define FERRY_KERNEL(name)                                                            \
  extern "C" __attribute__((visibility("default"))) void name(                        \
      [[maybe_unused]] void* const* buffers, [[maybe_unused]] const int64_t* scalars, \
      [[maybe_unused]] int64_t begin, [[maybe_unused]] int64_t end,                   \
      [[maybe_unused]] void* scratch, [[maybe_unused]] uint32_t* error)

namespace {

template <typename T>
T* As(void* buffer) {
  return static_cast<T*>(buffer);
}

}  // namespace

FERRY_KERNEL(copy) {
  for (int64_t i = begin; i < end; ++i) As<uint32_t>(buffers[1])[i] = As<uint32_t>(buffers[0])[i];
}

FERRY_KERNEL(copy_bytes) {
  for (int64_t i = begin; i < end; ++i) As<uint8_t>(buffers[1])[i] = As<uint8_t>(buffers[0])[i];
}

// Each sum passes through scratch, so threads that shared theirs would get wrong answers.
FERRY_KERNEL(add_cyclic) {
  volatile float& sum = *As<float>(scratch);
  for (int64_t i = begin; i < end; ++i) {
    sum = As<float>(buffers[0])[i] + As<float>(buffers[1])[i % scalars[0]];
    As<float>(buffers[2])[i] = sum;
  }
}

FERRY_KERNEL(gather) {
  for (int64_t i = begin; i < end; ++i) {
    int64_t index = As<int64_t>(buffers[0])[i];
    if (index < 0 || index >= scalars[0]) {
      *error = 1;
      index = 0;
    }
    As<float>(buffers[2])[i] = As<float>(buffers[1])[index];
  }
}

FERRY_KERNEL(copy_slowly) {
  for (int64_t i = begin; i < end; ++i) {
    for (volatile int64_t step = 0; step < scalars[0];) step = step + 1;
    As<uint32_t>(buffers[1])[i] = As<uint32_t>(buffers[0])[i];
  }
}

// The scalar is an address that nothing is mapped at.
FERRY_KERNEL(crash) {
  *reinterpret_cast<volatile int*>(scalars[0]) = 1;  // NOLINT(performance-no-int-to-ptr)
}

FERRY_KERNEL(spin) {
  for (volatile bool forever = true; forever;) {
  }
}

// x holds a call's number and four arguments, and then text. An argument of -1 stands for the
// text's address. The first element of y becomes the result.
FERRY_KERNEL(system_call) {
  int64_t* x = As<int64_t>(buffers[0]);
  const auto argument = [&](int i) { return x[i] == -1 ? reinterpret_cast<int64_t>(x + 5) : x[i]; };
  if (begin != 0) return;
#ifdef __x86_64__
  int64_t result = x[0];
  register int64_t fourth asm("r10") = argument(4);
  asm volatile("syscall"
               : "+a"(result)
               : "D"(argument(1)), "S"(argument(2)), "d"(argument(3)), "r"(fourth)
               : "rcx", "r11", "memory");
#else
  register int64_t number asm("x8") = x[0];
  register int64_t result asm("x0") = argument(1);
  register int64_t second asm("x1") = argument(2);
  register int64_t third asm("x2") = argument(3);
  register int64_t fourth asm("x3") = argument(4);
  asm volatile("svc 0"
               : "+r"(result)
               : "r"(number), "r"(second), "r"(third), "r"(fourth)
               : "memory");
#endif
  As<float>(buffers[1])[0] = static_cast<float>(result);
}
