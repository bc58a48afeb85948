#include "device_agents/agent/device_queue.h"

#include <algorithm>

#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

auto ClashesWith(DeviceQueue::Claim claim) {
  return [claim](DeviceQueue::Claim other) { return !claim || !other || claim == other; };
}

}  // namespace

DeviceQueue::Ticket::Ticket(DeviceQueue& queue, Claim claim) : queue_(queue) {
  const std::scoped_lock lock(queue_.mutex_);
  place_ = queue_.claims_.insert(queue_.claims_.end(), claim);
}

DeviceQueue::Ticket::~Ticket() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.claims_.erase(place_);
  queue_.shortened_.notify_all();
}

bool DeviceQueue::Ticket::AwaitTurn(absl::Duration timeout, const WaitCheck& check) {
  const auto first = [&] {
    return std::none_of(queue_.claims_.begin(), place_, ClashesWith(*place_));
  };
  const absl::Duration end = MonotonicTime() + timeout;
  std::unique_lock lock(queue_.mutex_);
  while (!first()) {
    const absl::Duration left = end - MonotonicTime();
    if (left <= absl::ZeroDuration()) return false;
    queue_.shortened_.wait_for(lock, absl::ToChronoNanoseconds(std::min(left, kCheckInterval)));
    lock.unlock();
    check();
    lock.lock();
  }
  return true;
}

bool DeviceQueue::Busy(int device) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(claims_, ClashesWith(device));
}

}  // namespace ferry
