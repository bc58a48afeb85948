// Expectations about errors, for any test.

#pragma once

#include <gtest/gtest.h>

#include <source_location>
#include <string>
#include <vector>

#include "common/status.h"

namespace ferry {

// Expects the code, and a message that holds each of `phrases`.
inline void ExpectError(const absl::Status& status, absl::StatusCode code,
                        const std::vector<std::string>& phrases,
                        std::source_location caller = std::source_location::current()) {
  const testing::ScopedTrace trace(caller.file_name(), static_cast<int>(caller.line()),
                                   status.ToString());
  EXPECT_EQ(status.code(), code);
  for (const std::string& phrase : phrases) {
    EXPECT_NE(status.message().find(phrase), std::string::npos) << "the message lacks: " << phrase;
  }
}

template <typename T>
void ExpectError(const absl::StatusOr<T>& result, absl::StatusCode code,
                 const std::vector<std::string>& phrases,
                 std::source_location caller = std::source_location::current()) {
  ExpectError(result.status(), code, phrases, caller);
}

}  // namespace ferry
