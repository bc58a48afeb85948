// What the programs exit with.

#pragma once

#include "absl/status/status.h"

namespace ferry {

inline constexpr int kWorkFailed = 1;
inline constexpr int kBadUsage = 2;

inline int ExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  const bool bad_input =
      absl::IsInvalidArgument(status) || absl::IsNotFound(status) || absl::IsUnimplemented(status);
  return bad_input ? kBadUsage : kWorkFailed;
}

}  // namespace ferry
