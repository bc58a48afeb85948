#include "device_agents/cpu/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <limits>
#include <system_error>

#include "common/cores.h"
#include "common/status.h"

namespace ferry {
namespace {

using std::chrono::microseconds;

// Handing work to another core and hearing back takes about a microsecond, and moves its data too.
constexpr double kInlineNanoseconds = 3e3;
constexpr double kMinChunkNanoseconds = 1e3;
// Bounds the time for which a timeout or a cancellation goes unseen.
constexpr double kMaxChunkNanoseconds = 4e6;
// A share is taken by halves, down to this fraction of it: six chunks in all.
constexpr double kSmallestFraction = 1.0 / 32;

// A wait first spins, then offers its core to other threads as it spins, then sleeps.
constexpr microseconds kBusyTime(50);
// For the caller, whose workers are known to be busy.
constexpr microseconds kSpinTime(2000);
constexpr microseconds kNapTime(100);

constexpr uint32_t kSleeping = 1;
constexpr int64_t kMaxUnits = int64_t{1} << 30;

// Returns false if `ready` is still false after `limit`.
template <typename Condition>
bool SpinUntil(const Condition& ready, microseconds limit) {
  if (ready()) return true;
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int i = 0; i < 32; ++i) {
      Pause();
      if (ready()) return true;
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    if (waited > kBusyTime) std::this_thread::yield();
  }
}

// A condition variable would not do: its mutex may be held by a descheduled worker.
void Futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

// How many of `count` equal parts, which together take `total` nanoseconds, fill `wanted`.
int64_t PartsIn(double wanted, int64_t count, double total) {
  if (total <= wanted) return count;
  return std::max<int64_t>(static_cast<int64_t>(static_cast<double>(count) * (wanted / total)), 1);
}

}  // namespace

ThreadPool::ThreadPool(int threads, absl::Duration spin, std::span<const int> cores)
    : spin_(absl::ToChronoMicroseconds(spin)), shares_(threads) {
  const PinnedThread pinned(cores);
  workers_.reserve(threads - 1);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back(&ThreadPool::Serve, this, thread);
    }
  } catch (const std::system_error& error) {
    Close();
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("cannot start %d threads (%s); ask for fewer with --threads",
                                threads, error.what()));
  }
}

ThreadPool::~ThreadPool() { Close(); }

void ThreadPool::Close() {
  launch_.closing = true;
  Signal();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int64_t tasks, double nanoseconds, Body body, absl::FunctionRef<void()> poll) {
  if (workers_.empty() || tasks <= 1 || nanoseconds < kInlineNanoseconds) {
    const int64_t chunk = PartsIn(kMaxChunkNanoseconds, tasks, nanoseconds);
    for (int64_t begin = 0; begin < tasks;) {
      const int64_t end = begin + std::min(chunk, tasks - begin);
      body(begin, end, 0);
      poll();
      begin = end;
    }
    return;
  }

  Publish(tasks, nanoseconds, body);
  std::exception_ptr interruption;
  Work(0, [&] {
    try {
      poll();
    } catch (...) {
      interruption = std::current_exception();
      DropUntaken();
    }
  });
  AwaitWorkers();
  if (interruption) std::rethrow_exception(interruption);
}

void ThreadPool::Publish(int64_t tasks, double nanoseconds, Body body) {
  const int64_t tasks_per_unit = ((tasks - 1) / kMaxUnits) + 1;
  const int64_t units = ((tasks - 1) / tasks_per_unit) + 1;
  const double smallest =
      std::max(kMinChunkNanoseconds, nanoseconds / threads() * kSmallestFraction);
  const int64_t max_chunk = PartsIn(kMaxChunkNanoseconds, units, nanoseconds);
  const int64_t min_chunk = std::min(PartsIn(smallest, units, nanoseconds), max_chunk);

  launch_.tasks = tasks;
  launch_.tasks_per_unit = tasks_per_unit;
  launch_.body.emplace(body);
  launch_.min_chunk.store(min_chunk, std::memory_order_relaxed);
  launch_.max_chunk.store(max_chunk, std::memory_order_relaxed);
  unfinished_.store(units, std::memory_order_relaxed);
  // Rounding up gives an odd unit to the caller, who starts first.
  const auto boundary = [&](int share) {
    return static_cast<uint32_t>(((units * share) + threads() - 1) / threads());
  };
  for (int share = 0; share < threads(); ++share) {
    shares_[share].untaken.store({boundary(share), boundary(share + 1)}, std::memory_order_release);
  }
  Signal();
}

void ThreadPool::Signal() {
  const uint32_t next = (launch_.signal.load(std::memory_order_relaxed) | kSleeping) + 1;
  if ((launch_.signal.exchange(next) & kSleeping) != 0) {
    Futex(launch_.signal, FUTEX_WAKE_PRIVATE, std::numeric_limits<int>::max());
  }
}

// Returns the signal, without its sleeping bit, once that is no longer `seen`.
uint32_t ThreadPool::AwaitSignal(uint32_t seen) {
  const auto current = [&] { return launch_.signal.load() & ~kSleeping; };
  SpinUntil([&] { return current() != seen; }, spin_);
  while (current() == seen) {
    uint32_t awake = seen;
    launch_.signal.compare_exchange_strong(awake, seen | kSleeping);
    Futex(launch_.signal, FUTEX_WAIT_PRIVATE, seen | kSleeping);
  }
  return current();
}

// Returns an empty range if the share has nothing left.
ThreadPool::Range ThreadPool::Take(int share, bool from_front) {
  std::atomic<Range>& untaken = shares_[share].untaken;
  Range all = untaken.load(std::memory_order_relaxed);
  while (all.size() > 0) {
    const uint32_t wanted =
        std::max((all.size() + 1) / 2, launch_.min_chunk.load(std::memory_order_relaxed));
    const uint32_t count =
        std::min({wanted, launch_.max_chunk.load(std::memory_order_relaxed), all.size()});
    const uint32_t cut = from_front ? all.begin + count : all.end - count;
    const Range front{all.begin, cut};
    const Range back{cut, all.end};
    if (untaken.compare_exchange_weak(all, from_front ? back : front, std::memory_order_acquire,
                                      std::memory_order_relaxed)) {
      return from_front ? front : back;
    }
  }
  return {};
}

void ThreadPool::Work(int thread, absl::FunctionRef<void()> after_chunk) {
  for (int i = 0; i < threads(); ++i) {
    const int share = (thread + i) % threads();
    uint32_t finished = 0;
    for (Range chunk = Take(share, i == 0); chunk.size() > 0; chunk = Take(share, i == 0)) {
      const int64_t begin = chunk.begin * launch_.tasks_per_unit;
      const int64_t count = std::min(chunk.size() * launch_.tasks_per_unit, launch_.tasks - begin);
      (*launch_.body)(begin, begin + count, thread);
      finished += chunk.size();
      after_chunk();
    }
    if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
  }
}

void ThreadPool::DropUntaken() {
  for (Share& share : shares_) unfinished_ -= share.untaken.exchange({}).size();
}

void ThreadPool::AwaitWorkers() const {
  const auto done = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  if (SpinUntil(done, kSpinTime)) return;
  while (!done()) std::this_thread::sleep_for(kNapTime);
}

void ThreadPool::Serve(int thread) {
  const KernelFloatMode mode;
  for (uint32_t seen = AwaitSignal(0); !launch_.closing; seen = AwaitSignal(seen)) {
    Work(thread, [] {});
  }
}

}  // namespace ferry
