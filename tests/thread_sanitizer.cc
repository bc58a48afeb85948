// Linked into every program of a ThreadSanitizer build.
//
// Debian's gRPC and Abseil have no instrumentation, so the sanitizer would not see how gRPC hands a
// call from one thread to another. These functions stand before the libraries' own, and tell it.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpcpp/support/server_callback.h>
#include <link.h>
#include <sanitizer/tsan_interface.h>

#include <string_view>

#include "absl/synchronization/mutex.h"

namespace {

// The library's definition of the function that calls this.
template <typename Function>
[[gnu::noinline]] Function* Original() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

class Unlocked {
 public:
  explicit Unlocked(absl::Mutex* mutex) : mutex_(mutex) { __tsan_release(mutex_); }
  ~Unlocked() { __tsan_acquire(mutex_); }

 private:
  absl::Mutex* const mutex_;
};

}  // namespace

void absl::Mutex::Lock() {
  static const auto original = Original<void(Mutex*)>();
  original(this);
  __tsan_acquire(this);
}

bool absl::Mutex::TryLock() {
  static const auto original = Original<bool(Mutex*)>();
  const bool locked = original(this);
  if (locked) __tsan_acquire(this);
  return locked;
}

void absl::Mutex::Unlock() {
  static const auto original = Original<void(Mutex*)>();
  __tsan_release(this);
  original(this);
}

void absl::ReleasableMutexLock::Release() {
  mu_->Unlock();
  mu_ = nullptr;
}

void absl::CondVar::Wait(Mutex* mu) {
  static const auto original = Original<void(CondVar*, Mutex*)>();
  const Unlocked unlocked(mu);
  original(this, mu);
}

bool absl::CondVar::WaitWithTimeout(Mutex* mu, Duration timeout) {
  static const auto original = Original<bool(CondVar*, Mutex*, Duration)>();
  const Unlocked unlocked(mu);
  return original(this, mu, timeout);
}

bool absl::CondVar::WaitWithDeadline(Mutex* mu, Time deadline) {
  static const auto original = Original<bool(CondVar*, Mutex*, Time)>();
  const Unlocked unlocked(mu);
  return original(this, mu, deadline);
}

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static const auto original = Original<decltype(grpc_call_start_batch)>();
  __tsan_release(tag);
  return original(call, ops, nops, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static const auto original = Original<decltype(grpc_completion_queue_next)>();
  const grpc_event event = original(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

void grpc::internal::ServerCallbackCall::ScheduleOnDone(bool inline_ondone) {
  static const auto original = Original<void(ServerCallbackCall*, bool)>();
  __tsan_acquire(&callbacks_outstanding_);
  original(this, inline_ondone);
}

// A library in the list below must stay loaded, and Vulkan's loader unloads its drivers.
int dlclose(void* handle) noexcept {
  static const auto original = Original<int(void*)>();
  const link_map* library = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library));
  return std::string_view(library->l_name).ends_with("libvulkan_lvp.so") ? 0 : original(handle);
}

// What these libraries allocate and copy among themselves is ordered by atomics that go unseen.
extern "C" const char* __tsan_default_suppressions() {
  return R"(
called_from_lib:libabsl_cord.so
called_from_lib:libabsl_graphcycles_internal.so
called_from_lib:libabsl_random_internal_pool_urbg.so
called_from_lib:libabsl_status.so
called_from_lib:libabsl_strings.so
called_from_lib:libabsl_time_zone.so
called_from_lib:libcpp-httplib.so
called_from_lib:libcrypto.so
called_from_lib:libgpr.so
called_from_lib:libgrpc++.so
called_from_lib:libgrpc.so
mutex:libnss_wrapper.so
called_from_lib:libssl.so
called_from_lib:libupb.so
called_from_lib:libvulkan_lvp.so
)";
}
