#include "client/ssh/agent_file.h"

#include <gmock/gmock.h>

#include "tests/common/errors.h"

namespace ferry {
namespace {

absl::StatusOr<std::string> Choose(const BoardFacts& facts) {
  return Catch([&] { return AgentArchitecture("ssh://board", facts); });
}

TEST(AgentFile, FollowsTheSystemAndNotTheKernel) {
  EXPECT_EQ(*Choose({"Linux", "aarch64", "64", "glibc 2.36"}), "aarch64");
  EXPECT_EQ(*Choose({"Linux", "aarch64", "32", "glibc 2.36"}), "armv7");
  EXPECT_EQ(*Choose({"Linux", "armv7l", "", ""}), "armv7");
  EXPECT_EQ(*Choose({"Linux", "x86_64", "64", "glibc 2.34"}), "x86-64");
  EXPECT_EQ(*Choose({"Linux", "x86_64", "64", "glibc 2.100"}), "x86-64");
}

TEST(AgentFile, RefusesABoardThatNoAgentRunsOn) {
  const auto refused = [](const BoardFacts& facts, const char* reason) {
    ExpectError(Choose(facts), absl::StatusCode::kFailedPrecondition, {"ssh://board", reason});
  };
  refused({"Linux", "aarch64", "64", "glibc 2.31"}, "glibc 2.34 or later");
  refused({"Linux", "aarch64", "64", "glibc 2.4"}, "glibc 2.34 or later");
  refused({"Linux", "aarch64", "64", "musl"}, "musl");
  refused({"Linux", "armv6l", "32", "glibc 2.36"}, "armv6l");
  refused({"Linux", "x86_64", "32", "glibc 2.36"}, "32-bit");
  refused({"Darwin", "x86_64", "64", ""}, "Darwin");
  refused({"Linux", "riscv64", "64", "glibc 2.36"}, "embedded runtime");
}

}  // namespace
}  // namespace ferry
