// What every GPU back end must do with a module. Each one's test program runs these.

#include <random>
#include <thread>
#include <utility>

#include "tests/device_agents/gpu/gpu_fixture.h"
#include "tests/device_agents/step_times.h"

namespace ferry::gpu_test {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::Gt;

TEST_P(AnyGpuTest, RunsOneModuleAtAnyLength) {
  const auto executable = Load(Chain(kind(), 5));
  for (const int count : {0, 1, 63, 65, 100'003, 1, 0, 65}) {
    EXPECT_TRUE(Outcome(*executable, Ramp(count, -count)) == Ramp(count, 500 - count)) << count;
  }
}

TEST_P(AnyGpuTest, RandomProgramsAgreeWithPlainLoops) {
  std::mt19937 random(7);
  for (int program = 0; program < 8; ++program) {
    ModuleBuilder builder(kind());
    std::vector<std::pair<uint32_t, Ints>> values = {{kX, Ramp(67)}};
    for (int step = 0; step < 12; ++step) {
      const size_t a = random() % values.size();
      const size_t b = (a + 1 + (random() % 3)) % values.size();
      const uint32_t to = step == 11 ? kY : builder.Temporary();
      Ints result = values[a].second;
      for (size_t i = 0; i < result.size(); ++i) result[i] += a == b ? 1 : values[b].second[i];
      if (a == b) builder.Launch("increment", {values[a].first, to});
      if (a != b) builder.Launch("add", {values[a].first, to, values[b].first}, 67);
      values.emplace_back(to, result);
    }
    EXPECT_EQ(Outcome(*Load(builder), Ramp(67)), values.back().second) << program;
  }
}

TEST_P(AnyGpuTest, BindsEmptyBuffers) {
  ModuleBuilder builder(kind());
  const uint32_t middle = builder.Temporary();
  builder.Launch("add", {kX, middle, builder.Constant({})}, 0);
  builder.Launch("add", {middle, kY, builder.Temporary("0")}, 0);
  EXPECT_EQ(Outcome(*Load(builder), {4, 5}), (Ints{4, 5}));
}

TEST_P(AnyGpuTest, UploadsWeightsLargerThanTheStagingBuffer) {
  constexpr int kSize = 4'500'001;
  ModuleBuilder builder(kind());
  const uint32_t middle = builder.Temporary();
  builder.Launch("add", {kX, middle, builder.Constant({1})});
  builder.Launch("gather", {middle, kY, builder.Constant(Ramp(kSize, 10))}, kSize);
  EXPECT_EQ(Outcome(*Load(builder), {-1, 4'194'238, 4'194'239, kSize - 2}),
            (Ints{10, 4'194'249, 4'194'250, kSize + 9}));
}

TEST_P(AnyGpuTest, ReportsTheFirstBadIndexAndThenRunsAgain) {
  ModuleBuilder builder(kind());
  const uint32_t middle = builder.Temporary();
  builder.Launch("gather", {kX, middle, builder.Constant({1, 0, 9})}, 3).set_nodes(0, "first");
  builder.Launch("gather", {middle, kY, builder.Constant({7, 8})}, 2).set_nodes(0, "second");
  const auto executable = Load(builder);
  ExpectError(executable->Run(Feed({2, -1}), {}), StatusCode::kInvalidArgument,
              {"node \"first\": an index is negative"});
  ExpectError(executable->Run(Feed({2, 0}), {}), StatusCode::kInvalidArgument,
              {"node \"second\": an index is too large"});
  EXPECT_EQ(Outcome(*executable, {0, 1}), (Ints{8, 7}));
}

TEST_P(AnyGpuTest, TimesTheRunAndEachLaunch) {
  const auto executable = Load(WithAnIdleLaunch(kind()));
  const absl::Duration zero;
  EXPECT_THAT(StepTimes(executable->Profile(Feed(Ramp(1000)), 3, {})),
              ElementsAre(Gt(zero), zero, Gt(zero)));
  const BenchResult bench =
      OrThrow(executable->Bench(Feed(Ramp(1000)), {.runs = 2, .warm_up = zero}, {}));
  EXPECT_THAT(bench.samples_ms, ElementsAre(Gt(0), Gt(0)));
  EXPECT_GT(bench.peak_memory_bytes, 3 * 4000);
}

TEST_P(AnyGpuTest, ALaunchThatIsCutUpRunsEveryTaskOnce) {
  adapter_->max_workgroups = 7;
  ModuleBuilder builder(kind());
  const uint32_t middle = builder.Temporary();
  builder.Launch("increment", {kX, middle}).set_flops("1000000000000*n");
  builder.Launch("add", {middle, kY, builder.Constant({10})});
  const auto executable = Load(builder);
  for (const int first : {0, 5}) {
    EXPECT_EQ(Outcome(*executable, Ramp(1009, first)), Ramp(1009, first + 11));
  }
  EXPECT_THAT(StepTimes(executable->Profile(Feed(Ramp(1009)), 1, {})),
              ElementsAre(Gt(absl::ZeroDuration()), Gt(absl::ZeroDuration())));
}

TEST_P(AnyGpuTest, BuffersMayLieInDifferentAllocations) {
  adapter_->max_allocation_bytes = 4096;
  const auto executable = Load(Chain(kind(), 3));
  EXPECT_EQ(Outcome(*executable, Ramp(1024)), Ramp(1024, 300));
  ExpectError(executable->Run(Feed(Ramp(1025)), {}), StatusCode::kUnimplemented,
              {"node \"add\"", "4100 bytes", "4096"});
}

TEST_P(AnyGpuTest, HoldsStateOfAnyLength) {
  const auto executable = Load(Chain(kind(), 2), {.state = {{0, 0}}});
  ExpectError(executable->Run({}, {}), StatusCode::kFailedPrecondition, {"\"x\" has no value"});
  for (const int count : {65, 0, 4'500'001, 3}) {
    OrThrow(executable->WriteState(0, Feed(Ramp(count))[0], {}));
    for (int run = 0; run < 3; ++run) EXPECT_TRUE(OrThrow(executable->Run({}, {})).outputs.empty());
    OrThrow(executable->Bench({}, {.runs = 1, .warm_up = absl::ZeroDuration()}, {}));
    EXPECT_TRUE(StateOf(*executable) == Ramp(count, 600)) << count;
  }
}

TEST_P(AnyGpuTest, ARunThatFailsLeavesTheState) {
  ModuleBuilder builder(kind());
  builder.Launch("gather", {kX, kY, builder.Constant({1, 7})}, 2);
  const auto executable = Load(builder, {.state = {{0, 0}}});
  OrThrow(executable->WriteState(0, Feed({0, 1})[0], {}));
  OrThrow(executable->Run({}, {}));
  ExpectError(executable->Run({}, {}), StatusCode::kInvalidArgument, {"too large"});
  EXPECT_EQ(StateOf(*executable), (Ints{1, 7}));
}

TEST_P(AnyGpuTest, AnyThreadMayCallAndUnload) {
  auto executable = Load(Chain(kind(), 2));
  std::thread([&] { EXPECT_EQ(Outcome(*executable, Ramp(70)), Ramp(70, 200)); }).join();
  EXPECT_EQ(Outcome(*executable, Ramp(700)), Ramp(700, 200));
  std::thread([&] { executable.reset(); }).join();
}

}  // namespace
}  // namespace ferry::gpu_test
