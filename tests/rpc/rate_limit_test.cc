#include "rpc/rate_limit.h"

#include "common/status.h"
#include "gmock/gmock.h"

namespace ferry {
namespace {

int Admitted(RateLimit& limit, const std::string& caller, int milliseconds) {
  int admitted = 0;
  for (int i = 0; i < 100; ++i)
    admitted += Catch([&] { limit.Count(caller, absl::Milliseconds(milliseconds)); }).ok() ? 1 : 0;
  return admitted;
}

TEST(RateLimit, GivesEachCallerASecondsWorthAndThenTheRate) {
  RateLimit limit(7);
  EXPECT_EQ(Admitted(limit, "a", 5000), 7);
  EXPECT_EQ(Admitted(limit, "b", 5000), 7);
  EXPECT_EQ(Admitted(limit, "a", 5300), 2);
  EXPECT_EQ(Admitted(limit, "a", 60'000), 7);
}

}  // namespace
}  // namespace ferry
