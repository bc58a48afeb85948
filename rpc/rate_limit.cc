#include "rpc/rate_limit.h"

#include <algorithm>

#include "common/status.h"

namespace ferry {

void RateLimit::Count(const std::string& caller, absl::Duration now) {
  const std::scoped_lock lock(mutex_);
  absl::Duration& paid_until = paid_until_[caller];
  const absl::Duration next = std::max(paid_until, now) + absl::Seconds(1) / per_second_;
  if (next > now + absl::Seconds(1)) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("the limit is %d calls a second; slow down, or raise the server's "
                                "--max-rate",
                                per_second_));
  }
  paid_until = next;
}

}  // namespace ferry
