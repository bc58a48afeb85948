// Saying which file or array an error is about.

#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace ferry {

// Puts "SUBJECT: " before the message of a failure.
template <typename T>
absl::StatusOr<T> About(const std::string& subject, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  const absl::Status& status = result.status();
  return absl::Status(status.code(), subject + ": " + std::string(status.message()));
}

}  // namespace ferry
