#include "device_agents/runtime/watchdog.h"

#include "common/status.h"

namespace ferry {
namespace {

// CallOptions::cancelled may make a system call or take a lock, and other threads wait meanwhile.
constexpr absl::Duration kPollInterval = absl::Milliseconds(10);

}  // namespace

Error TimeoutError(absl::Duration timeout) {
  return {absl::StatusCode::kDeadlineExceeded,
          absl::StrFormat("the run passed its deadline of %s and was stopped; allow it longer with "
                          "--timeout",
                          absl::FormatDuration(timeout))};
}

void Watchdog::StartExecution() { deadline_ = MonotonicTime() + options_.timeout; }

void Watchdog::Check() {
  if (!options_.cancelled && deadline_ == absl::InfiniteDuration()) return;
  const absl::Duration now = MonotonicTime();
  if (now > deadline_) throw TimeoutError(options_.timeout);
  if (!options_.cancelled || now < next_poll_) return;
  next_poll_ = now + kPollInterval;
  if (options_.cancelled()) throw Error(absl::StatusCode::kCancelled, "the call was cancelled");
}

}  // namespace ferry
