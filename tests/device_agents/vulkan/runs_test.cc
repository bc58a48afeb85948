// Running modules on Vulkan: results, commands, times, and failures of the driver.

#include <filesystem>
#include <random>
#include <thread>
#include <utility>

#include "tests/common/temporary_folder.h"
#include "tests/device_agents/vulkan/vulkan_fixture.h"

namespace ferry::vulkan {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::Gt;
using testing::HasSubstr;
using testing::Key;

INSTANTIATE_TEST_SUITE_P(, VulkanBothWaysTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "Floor" : "Own"; });

// y = x + 100 * steps, with a constant and a temporary for each step.
ModuleBuilder Chain(int steps) {
  ModuleBuilder builder;
  uint32_t from = kX;
  for (int step = 1; step <= steps; ++step) {
    const uint32_t to = step == steps ? kY : builder.Temporary();
    builder.Launch("add", {from, to, builder.Constant(Ints(step, 100))}, step);
    from = to;
  }
  return builder;
}

TEST_P(VulkanBothWaysTest, RunsOneModuleAtAnyLength) {
  const auto executable = Load(Chain(5));
  for (const int count : {0, 1, 63, 65, 100'003, 1, 0, 65}) {
    EXPECT_TRUE(Outcome(*executable, Ramp(count, -count)) == Ramp(count, 500 - count)) << count;
  }
}

TEST_P(VulkanBothWaysTest, RandomProgramsAgreeWithPlainLoops) {
  std::mt19937 random(7);
  for (int program = 0; program < 8; ++program) {
    ModuleBuilder builder;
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

TEST_P(VulkanBothWaysTest, BindsEmptyBuffers) {
  ModuleBuilder builder;
  const uint32_t middle = builder.Temporary();
  builder.Launch("add", {kX, middle, builder.Constant({})}, 0);
  builder.Launch("add", {middle, kY, builder.Temporary("0")}, 0);
  EXPECT_EQ(Outcome(*Load(builder), {4, 5}), (Ints{4, 5}));
}

TEST_P(VulkanBothWaysTest, UploadsWeightsLargerThanTheStagingBuffer) {
  constexpr int kSize = 4'500'001;
  ModuleBuilder builder;
  const uint32_t middle = builder.Temporary();
  builder.Launch("add", {kX, middle, builder.Constant({1})});
  builder.Launch("gather", {middle, kY, builder.Constant(Ramp(kSize, 10))}, kSize);
  EXPECT_EQ(Outcome(*Load(builder), {-1, 4'194'238, 4'194'239, kSize - 2}),
            (Ints{10, 4'194'249, 4'194'250, kSize + 9}));
}

TEST_P(VulkanBothWaysTest, SpreadsBuffersOverAllocationsOfABoundedSize) {
  adapter_.max_allocation_bytes = 4096;
  static PFN_vkAllocateMemory real;
  spy_.patch = [](VolkDeviceTable& table) {
    real =
        std::exchange(table.vkAllocateMemory, [](VkDevice device, const auto* info, auto... rest) {
          EXPECT_LE(info->allocationSize, 4096);
          return real(device, info, rest...);
        });
  };
  const auto executable = Load(Chain(3));
  EXPECT_EQ(Outcome(*executable, Ramp(1024)), Ramp(1024, 300));
  ExpectError(executable->Run(Feed(Ramp(1025)), {}), StatusCode::kUnimplemented,
              {"node \"add\"", "4100 bytes", "4096"});
}

TEST_P(VulkanBothWaysTest, AKernelSeesOnlyItsWindow) {
  ModuleBuilder builder;
  proto::Window& window =
      *builder.Launch("gather", {kX, kY, builder.Constant(Ramp(1000))}, 5).add_windows();
  window.set_argument(2);
  window.set_offset(512);
  window.set_bytes(20);
  EXPECT_EQ(Outcome(*Load(builder), {4, 0}), (Ints{132, 128}));
}

TEST_P(VulkanBothWaysTest, ReportsTheFirstBadIndexAndThenRunsAgain) {
  ModuleBuilder builder;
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

TEST_P(VulkanBothWaysTest, ASteadyRunOnlySubmitsAndWaits) {
  const auto executable = Load(Chain(40));
  Outcome(*executable, Ramp(100));
  EXPECT_LE(spy_.calls["vkAllocateMemory"], 4);
  EXPECT_EQ(spy_.calls["vkCmdCopyBuffer"] == 0, adapter_.shares_memory);
  Outcome(*executable, Ramp(9));
  spy_.calls.clear();
  EXPECT_EQ(Outcome(*executable, Ramp(100, 1)), Ramp(100, 4001));
  EXPECT_EQ(Outcome(*executable, Ramp(9, 2)), Ramp(9, 4002));
  EXPECT_THAT(spy_.calls, ElementsAre(Key("vkGetQueryPoolResults"), Key("vkQueueSubmit"),
                                      Key("vkResetFences"), Key("vkWaitForFences")));
}

TEST_F(VulkanTest, StaysRightAsRecordingsAreEvicted) {
  const auto executable = Load(Chain(2));
  for (int round = 0; round < 2; ++round) {
    spy_.calls.clear();
    for (int count = 70; count > 0; --count) {
      EXPECT_EQ(Outcome(*executable, Ramp(count)), Ramp(count, 200));
    }
    EXPECT_EQ(spy_.calls["vkBeginCommandBuffer"], 70);
  }
}

TEST_F(VulkanTest, PutsBarriersOnlyBetweenLaunchesThatConflict) {
  const auto barriers = [&](const ModuleBuilder& builder) {
    const auto executable = Load(builder);
    spy_.calls.clear();
    Outcome(*executable, Ramp(5));
    return spy_.calls["vkCmdPipelineBarrier"];
  };
  const int around_a_run = barriers(Chain(1));
  EXPECT_EQ(barriers(Chain(4)), around_a_run + 3);
  ModuleBuilder fork;
  const uint32_t left = fork.Temporary();
  const uint32_t right = fork.Temporary();
  fork.Launch("increment", {kX, left});
  fork.Launch("increment", {kX, right});
  fork.Launch("add", {left, kY, right});
  EXPECT_EQ(barriers(fork), around_a_run + 1);
}

TEST_F(VulkanTest, ValidationNoticesMissingBarriers) {
  spy_.patch = [](VolkDeviceTable& table) { table.vkCmdPipelineBarrier = [](auto...) {}; };
  Outcome(*Load(Chain(2)), Ramp(5));
  EXPECT_THAT(TakeValidationMessages(), HasSubstr("SYNC-HAZARD-READ"));
}

TEST_F(VulkanFloorTest, CutsALaunchOfMoreTasksThanADispatchMayHave) {
  EXPECT_TRUE(Outcome(*Load(OneLaunch("increment")), Ramp(131'071)) == Ramp(131'071, 1));
  EXPECT_EQ(spy_.calls["vkCmdDispatch"], 3);
}

TEST_P(VulkanBothWaysTest, LongWorkIsSubmittedInPartsAndCanBeStoppedBetweenThem) {
  ModuleBuilder builder;
  builder.Launch("increment", {kX, kY}).set_flops("1000000000000*n");
  const auto executable = Load(builder);
  EXPECT_EQ(Outcome(*executable, Ramp(6400)), Ramp(6400, 1));
  EXPECT_EQ(spy_.calls["vkQueueSubmit"], 100);

  // The first wait outlasts both the timeout and the interval at which a caller is asked.
  spy_.intercept = [&](const std::string& function) {
    if (function == "vkWaitForFences") std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return VK_SUCCESS;
  };
  spy_.calls.clear();
  const CallOptions cancel{.cancelled = [&] { return spy_.calls["vkQueueSubmit"] > 0; }};
  ExpectError(executable->Run(Feed(Ramp(6400)), cancel), StatusCode::kCancelled, {});
  EXPECT_EQ(spy_.calls["vkQueueSubmit"], 2);
  ExpectError(executable->Run(Feed(Ramp(6400)), {.timeout = absl::Milliseconds(250)}),
              StatusCode::kDeadlineExceeded, {"--timeout"});
  EXPECT_LE(spy_.calls["vkQueueSubmit"], 4);
  spy_.intercept = nullptr;
  EXPECT_EQ(Outcome(*executable, Ramp(6400, 5)), Ramp(6400, 6));
}

// y = x + 2, in two launches with one of no tasks between them.
ModuleBuilder WithAnIdleLaunch() {
  ModuleBuilder builder;
  const uint32_t middle = builder.Temporary();
  builder.Launch("increment", {kX, middle});
  builder.Launch("increment", {kX, middle}).set_tasks("0");
  builder.Launch("increment", {middle, kY});
  return builder;
}

TEST_P(VulkanBothWaysTest, TimesTheRunAndEachLaunch) {
  const auto executable = Load(WithAnIdleLaunch());
  const absl::Duration zero;
  EXPECT_THAT(OrThrow(executable->Profile(Feed(Ramp(1000)), 3, {})),
              ElementsAre(Gt(zero), zero, Gt(zero)));
  const BenchResult bench =
      OrThrow(executable->Bench(Feed(Ramp(1000)), {.runs = 2, .warm_up = zero}, {}));
  EXPECT_THAT(bench.samples_ms, ElementsAre(Gt(0), Gt(0)));
  EXPECT_GT(bench.peak_memory_bytes, 3 * 4000);
}

TEST_F(VulkanTest, ScalesTicksByThePeriodAndAllowsForAWrap) {
  adapter_.timestamp_bits = 36;
  adapter_.nanoseconds_per_tick = 2.5;
  spy_.patch = [](VolkDeviceTable& table) {
    table.vkGetQueryPoolResults = [](VkDevice, VkQueryPool, uint32_t, uint32_t count, size_t,
                                     void* data, auto...) {
      const std::array<uint64_t, 3> ticks = {(uint64_t{1} << 36) - 10, 30, 430};
      std::copy_n(ticks.begin(), count, static_cast<uint64_t*>(data));
      return VK_SUCCESS;
    };
  };
  const auto executable = Load(WithAnIdleLaunch());
  EXPECT_EQ(OrThrow(executable->Run(Feed({1}), {})).device_time, absl::Nanoseconds(100));
  EXPECT_THAT(OrThrow(executable->Profile(Feed({1}), 1, {})),
              ElementsAre(absl::Nanoseconds(100), absl::ZeroDuration(), absl::Microseconds(1)));
}

TEST_F(VulkanTest, WithNoTimestampsTheHostTimesTheRun) {
  adapter_.timestamp_bits = 0;
  const auto executable = Load(Chain(2));
  EXPECT_GT(OrThrow(executable->Run(Feed({1}), {})).device_time, absl::ZeroDuration());
  ExpectError(executable->Profile(Feed({1}), 1, {}), StatusCode::kUnimplemented, {"no timestamps"});
  EXPECT_EQ(spy_.calls["vkCreateQueryPool"], 0);
}

TEST_P(VulkanBothWaysTest, AfterALostDeviceTheNextCallWorks) {
  const auto executable = Load(Chain(3));
  for (const std::string failing : {"vkQueueSubmit", "vkWaitForFences", "vkGetQueryPoolResults"}) {
    spy_.calls.clear();
    spy_.intercept = [&](const std::string& function) {
      return function == failing ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
    };
    // The second call meets the failure while it loads the module again.
    for (int call = 0; call < 2; ++call) {
      ExpectError(executable->Run(Feed(Ramp(9)), {}), StatusCode::kUnavailable, {"lost"});
    }
    spy_.intercept = nullptr;
    EXPECT_EQ(Outcome(*executable, Ramp(9)), Ramp(9, 300)) << failing;
    EXPECT_EQ(spy_.calls["vkCreateComputePipelines"], 2);
  }
}

// Validation also reports any object that a failure leaks.
TEST_P(VulkanBothWaysTest, MemoryMayRunOutInAnyCallToTheDriver) {
  const Module module = Chain(2).Build();
  for (int failing = 0;; ++failing) {
    int countdown = failing;
    spy_.intercept = [&](const std::string&) {
      return countdown-- == 0 ? VK_ERROR_OUT_OF_HOST_MEMORY : VK_SUCCESS;
    };
    const auto executable = TryLoad(module);
    const absl::Status status =
        executable.ok() ? (*executable)->Run(Feed({1}), {}).status() : executable.status();
    if (countdown >= 0) {
      EXPECT_TRUE(status.ok());
      EXPECT_GT(failing, 20);
      break;
    }
    ExpectError(status, StatusCode::kResourceExhausted, {"out of memory"});
    if (executable.ok()) {
      EXPECT_EQ(Outcome(**executable, {1}), Ints{201}) << failing;
    }
  }
}

TEST_P(VulkanBothWaysTest, InputsTooLargeForTheDeviceLeaveSmallerOnesWorking) {
  const auto executable = Load(Chain(2));
  Outcome(*executable, Ramp(3));
  spy_.intercept = [](const std::string& function) {
    return function == "vkAllocateMemory" ? VK_ERROR_OUT_OF_DEVICE_MEMORY : VK_SUCCESS;
  };
  ExpectError(executable->Run(Feed(Ramp(5000)), {}), StatusCode::kResourceExhausted, {"bytes"});
  spy_.intercept = nullptr;
  EXPECT_EQ(Outcome(*executable, Ramp(3)), Ramp(3, 200));
}

TEST_F(VulkanTest, KeepsPipelinesOnDiskAndIgnoresADamagedOrUnwritableCache) {
  static PFN_vkCreatePipelineCache real;
  static size_t given_bytes;
  spy_.patch = [](VolkDeviceTable& table) {
    real = std::exchange(table.vkCreatePipelineCache,
                         [](VkDevice device, const auto* info, auto... rest) {
                           given_bytes = info->initialDataSize;
                           return real(device, info, rest...);
                         });
  };
  const auto hits = [&] {
    EXPECT_EQ(Outcome(*Load(Chain(1)), {1}), Ints{101});
    return given_bytes > 0;
  };
  const TemporaryFolder folder;
  const ScopedVariable cache("FERRY_CACHE_DIR", folder.path());
  EXPECT_FALSE(hits());
  EXPECT_TRUE(hits());
  const std::string file = std::filesystem::directory_iterator(folder / "vulkan")->path();
  std::filesystem::resize_file(file, std::filesystem::file_size(file) - 1);
  EXPECT_FALSE(hits());
  EXPECT_TRUE(hits());
  adapter_.identity += "a newer driver";
  EXPECT_FALSE(hits());
  const ScopedVariable unwritable("FERRY_CACHE_DIR", file);
  EXPECT_FALSE(hits());
}

}  // namespace
}  // namespace ferry::vulkan
