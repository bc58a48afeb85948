// The threads that share the tasks of a launch.
//
// Each thread owns a contiguous share of the tasks, so it meets the same rows in one layer after
// another. It takes them from the front in shrinking chunks, then steals from the back of the other
// shares. A launch is over when its tasks are done, whoever did them: it never waits for a worker
// that is asleep or descheduled and has taken nothing.

#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "device_agents/cpu/processor.h"

namespace ferry {

class ThreadPool {
 public:
  // Runs the tasks from `begin` up to `end` on the thread numbered `thread`. It must not throw.
  using Body = absl::FunctionRef<void(int64_t begin, int64_t end, int thread)>;

  // The caller of Run() is thread 0 of `threads`. The others spin for `spin` before they sleep,
  // and keep to `cores` if there are any. Throws Error if they cannot be started.
  ThreadPool(int threads, absl::Duration spin, std::span<const int> cores = {});
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Runs each task once, in KernelFloatMode on the workers, and allocates nothing. `nanoseconds`
  // guesses how long one thread would take over them all. `poll` is called on this thread between
  // chunks; if it throws, the tasks not yet begun are dropped, and Run() throws the same once no
  // other is running. One call at a time.
  void Run(int64_t tasks, double nanoseconds, Body body, absl::FunctionRef<void()> poll);

 private:
  // Chunks count units of one or more tasks, so that a range of them fits in one atomic word.
  struct alignas(uint64_t) Range {
    uint32_t begin = 0;
    uint32_t end = 0;

    uint32_t size() const { return end - begin; }
  };

  struct alignas(kSharingDistance) Share {
    std::atomic<Range> untaken;
  };

  // A worker may come late, when the launch that woke it is over. It may read the plain fields only
  // while it holds a chunk, as that keeps the launch going.
  struct alignas(kSharingDistance) Launch {
    // Changes with each launch. Its lowest bit is set while workers sleep on it.
    std::atomic<uint32_t> signal = 0;
    std::atomic<bool> closing = false;
    std::atomic<uint32_t> min_chunk = 1;
    std::atomic<uint32_t> max_chunk = 1;
    int64_t tasks = 0;
    int64_t tasks_per_unit = 1;
    std::optional<Body> body;
  };

  void Publish(int64_t tasks, double nanoseconds, Body body);
  void Signal();
  uint32_t AwaitSignal(uint32_t seen);
  Range Take(int share, bool from_front);
  void Work(int thread, absl::FunctionRef<void()> after_chunk);
  void DropUntaken();
  void AwaitWorkers() const;
  void Serve(int thread);
  void Close();

  const std::chrono::microseconds spin_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  Launch launch_;
  alignas(kSharingDistance) std::atomic<uint32_t> unfinished_ = 0;
};

}  // namespace ferry
