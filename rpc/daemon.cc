#include "rpc/daemon.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

// For running calls to finish in. Short of the 30 s that Kubernetes allows.
constexpr absl::Duration kDrainTime = absl::Seconds(10);
// For the calls that were then stopped to tell their clients.
constexpr absl::Duration kStopTime = absl::Seconds(1);

// A session takes three descriptors, and the usual soft limit is 1024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// By default each chunk's buffer goes back to the system, and faulting its pages in again takes
// longer than sending it. Each arena then keeps the most that it ever held, so with one for each
// thread the process would keep growing.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_ARENA_MAX, 2);
}

void AwaitIdle(const Lifecycle& lifecycle, absl::Duration limit, const sigset_t& signals) {
  const timespec interval = absl::ToTimespec(kCheckInterval);
  const absl::Duration end = MonotonicTime() + limit;
  while (lifecycle.exchanges_in_progress > 0 && MonotonicTime() < end) {
    const int signal = sigtimedwait(&signals, nullptr, &interval);
    if (signal == SIGTERM || signal == SIGINT) return;
  }
}

void WriteLine(std::FILE* stream, const std::string& line) {
  std::fputs((Printable(line) + "\n").c_str(), stream);
  std::fflush(stream);
}

}  // namespace

sigset_t BecomeDaemon() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGCHLD}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on the size of files must fail one upload, not the daemon.
  std::signal(SIGXFSZ, SIG_IGN);
  RaiseDescriptorLimit();
  KeepFreedMemory();
  return signals;
}

void Drain(Lifecycle& lifecycle, const sigset_t& signals) {
  lifecycle.phase = Lifecycle::Phase::kDraining;
  AwaitIdle(lifecycle, kDrainTime, signals);
  lifecycle.phase = Lifecycle::Phase::kStopping;
  AwaitIdle(lifecycle, kStopTime, signals);
  lifecycle.phase = Lifecycle::Phase::kStopped;
}

void Log(const std::string& line) { WriteLine(stderr, line); }
void Announce(const std::string& line) { WriteLine(stdout, line); }

bool Sleep(absl::Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, absl::ToChronoNanoseconds(time),
                                                 [&] { return stop.stop_requested(); });
}

int64_t ParseByteSize(const char* flag, const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = absl::AsciiStrToUpper(text.substr(digits));
  int64_t count = 0;
  if (absl::SimpleAtoi(text.substr(0, digits), &count) && count > 0) {
    int shift = 0;
    for (const std::string prefix : {"", "K", "M", "G", "T"}) {
      const bool named =
          unit == prefix || unit == prefix + "B" || (shift > 0 && unit == prefix + "IB");
      if (named && count <= INT64_MAX >> shift) return count << shift;
      shift += 10;
    }
  }
  Fail("%s: \"%s\" is not a size; write a whole number above 0, such as 4096, 500M or 8G", flag,
       text);
}

}  // namespace ferry
