// How often each caller may call.

#pragma once

#include <map>
#include <mutex>
#include <string>

#include "absl/time/time.h"

namespace ferry {

// Lets each caller make `per_second` calls a second, and a second's worth at once. Safe to use from
// several threads.
class RateLimit {
 public:
  explicit RateLimit(int per_second) : per_second_(per_second) {}

  // Counts a call at `now`, on a clock that never goes back, or throws kResourceExhausted. It
  // remembers each `caller`, so strangers must not be able to make those up.
  void Count(const std::string& caller, absl::Duration now);

 private:
  const int per_second_;
  std::mutex mutex_;
  // For each caller, when its calls so far would have ended if they had kept to the rate.
  std::map<std::string, absl::Duration> paid_until_;
};

}  // namespace ferry
