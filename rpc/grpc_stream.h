// A Stream over gRPC's asynchronous calls. Each has a completion queue of its own, so that the
// caller's thread can both wait and look for a reason to stop, and no other thread has to wake.

#pragma once

#include <grpcpp/completion_queue.h>

#include <optional>
#include <utility>

#include "rpc/stream.h"

namespace ferry {

inline gpr_timespec After(absl::Duration time) {
  if (time == absl::InfiniteDuration()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(absl::ToInt64Microseconds(time), GPR_TIMESPAN));
}

struct Operation {
  enum class State : uint8_t { kIdle, kPending, kDone, kFailed };
  State state = State::kIdle;

  // The tag to start it with.
  void* Start() {
    state = State::kPending;
    return this;
  }
};

// The operations of one call.
class Operations {
 public:
  grpc::CompletionQueue* queue() { return &queue_; }

  // Whether it has ended by the time that `wait` is up.
  bool Wait(const Operation& operation, absl::Duration wait) {
    const gpr_timespec deadline = After(wait);
    void* tag = nullptr;
    bool ok = false;
    while (operation.state == Operation::State::kPending) {
      if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return false;
      static_cast<Operation*>(tag)->state =
          ok ? Operation::State::kDone : Operation::State::kFailed;
    }
    return true;
  }

  // Whether it succeeded.
  bool Await(const Operation& operation, const WaitCheck& check) {
    do {
      check();
    } while (!Wait(operation, kCheckInterval));
    return operation.state == Operation::State::kDone;
  }

  // Call it last, with the call finished or cancelled, and before destroying what operations use.
  void Drain() {
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

 private:
  grpc::CompletionQueue queue_;
};

template <typename Out, typename In, typename GrpcReaderWriter>
class GrpcStream : public Stream<Out, In> {
 public:
  bool Write(const Out& message, const WaitCheck& check) override {
    if (write_.state == Operation::State::kFailed) return false;
    call().Write(message, write_.Start());
    return operations_.Await(write_, check);
  }

  std::optional<In> Poll(absl::Duration wait) override {
    if (read_.state == Operation::State::kIdle) call().Read(&message_, read_.Start());
    if (!operations_.Wait(read_, wait)) return std::nullopt;
    if (read_.state == Operation::State::kFailed) ThrowWhyClosed();
    read_ = {};
    return std::move(message_);
  }

 protected:
  virtual GrpcReaderWriter& call() = 0;
  virtual void ThrowWhyClosed() = 0;

  Operations operations_;
  Operation write_;

 private:
  Operation read_;
  In message_;
};

}  // namespace ferry
