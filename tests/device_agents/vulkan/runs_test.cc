// Running modules on Vulkan: results, commands, times, and failures of the driver.

#include <filesystem>
#include <thread>
#include <utility>

#include "common/temporary_folder.h"
#include "tests/device_agents/step_times.h"
#include "tests/device_agents/vulkan/vulkan_fixture.h"

namespace ferry::gpu_test {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

GpuSetUp WithLimits(const std::string& name, const std::string& limits) {
  return {name, [limits](std::shared_ptr<GpuAdapter>& adapter) {
            FERRY_NEEDS_VULKAN();
            const ScopedVariable variable("FERRY_VULKAN_LIMITS", limits);
            adapter = std::make_shared<Adapter>(FindAdapters().usable.at(0));
          }};
}

INSTANTIATE_TEST_SUITE_P(, AnyGpuTest,
                         testing::Values(WithLimits("Vulkan", ""),
                                         WithLimits("VulkanFloor", "floor")),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, VulkanBothWaysTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "Floor" : "Own"; });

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
  const auto executable = Load(Chain(kKind, 3));
  EXPECT_EQ(Outcome(*executable, Ramp(1024)), Ramp(1024, 300));
}

TEST_P(VulkanBothWaysTest, AKernelSeesOnlyItsWindow) {
  ModuleBuilder builder(kKind);
  proto::Window& window =
      *builder.Launch("gather", {kX, kY, builder.Constant(Ramp(1000))}, 5).add_windows();
  window.set_argument(2);
  window.set_offset(512);
  window.set_bytes(20);
  EXPECT_EQ(Outcome(*Load(builder), {4, 0}), (Ints{132, 128}));
}

TEST_P(VulkanBothWaysTest, ASteadyRunOnlySubmitsAndWaits) {
  const auto executable = Load(Chain(kKind, 40));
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
  const auto executable = Load(Chain(kKind, 2));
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
  const int around_a_run = barriers(Chain(kKind, 1));
  EXPECT_EQ(barriers(Chain(kKind, 4)), around_a_run + 3);
  ModuleBuilder fork(kKind);
  const uint32_t left = fork.Temporary();
  const uint32_t right = fork.Temporary();
  fork.Launch("increment", {kX, left});
  fork.Launch("increment", {kX, right});
  fork.Launch("add", {left, kY, right});
  EXPECT_EQ(barriers(fork), around_a_run + 1);
}

TEST_F(VulkanTest, ValidationNoticesMissingBarriers) {
  spy_.patch = [](VolkDeviceTable& table) { table.vkCmdPipelineBarrier = [](auto...) {}; };
  Outcome(*Load(Chain(kKind, 2)), Ramp(5));
  EXPECT_THAT(TakeValidationMessages(), HasSubstr("SYNC-HAZARD-READ"));
}

TEST_F(VulkanFloorTest, CutsALaunchOfMoreTasksThanADispatchMayHave) {
  EXPECT_TRUE(Outcome(*Load(OneLaunch(kKind, "increment")), Ramp(131'071)) == Ramp(131'071, 1));
  EXPECT_EQ(spy_.calls["vkCmdDispatch"], 3);
}

TEST_P(VulkanBothWaysTest, LongWorkIsSubmittedInPartsAndCanBeStoppedBetweenThem) {
  ModuleBuilder builder(kKind);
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
  const auto executable = Load(WithAnIdleLaunch(kKind));
  EXPECT_EQ(OrThrow(executable->Run(Feed({1}), {})).device_time, absl::Nanoseconds(100));
  EXPECT_THAT(StepTimes(executable->Profile(Feed({1}), 1, {})),
              ElementsAre(absl::Nanoseconds(100), absl::ZeroDuration(), absl::Microseconds(1)));
}

TEST_F(VulkanTest, WithNoTimestampsTheHostTimesTheRun) {
  adapter_.timestamp_bits = 0;
  const auto executable = Load(Chain(kKind, 2));
  EXPECT_GT(OrThrow(executable->Run(Feed({1}), {})).device_time, absl::ZeroDuration());
  ExpectError(executable->Profile(Feed({1}), 1, {}), StatusCode::kUnimplemented, {"no timestamps"});
  EXPECT_EQ(spy_.calls["vkCreateQueryPool"], 0);
}

TEST_P(VulkanBothWaysTest, AfterALostDeviceTheNextCallWorks) {
  const auto executable = Load(Chain(kKind, 3));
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

TEST_P(VulkanBothWaysTest, StateIsNeitherCopiedNorQuietlyLost) {
  const auto executable = OrThrow(TryLoad(Chain(kKind, 1).Build(), {.state = {{0, 0}}}));
  const Tensor first = Feed(Ramp(9))[0];
  OrThrow(executable->WriteState(0, first, {}));
  spy_.calls.clear();
  for (int run = 0; run < 5; ++run) OrThrow(executable->Run({}, {}));
  // One recording for each side, and each copies only the scalars.
  EXPECT_EQ(spy_.calls["vkBeginCommandBuffer"], 2);
  EXPECT_EQ(spy_.calls["vkCmdCopyBuffer"], adapter_.shares_memory ? 0 : 2);

  spy_.intercept = [](const std::string& function) {
    return function == "vkQueueSubmit" ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
  };
  ExpectError(executable->Run({}, {}), StatusCode::kUnavailable, {"lost"});
  spy_.intercept = nullptr;
  ExpectError(executable->Run({}, {}), StatusCode::kDataLoss, {"state", "reset"});
  OrThrow(executable->WriteState(0, first, {}));
  OrThrow(executable->Run({}, {}));
  EXPECT_EQ(StateOf(*executable), Ramp(9, 100));
}

// Validation also reports any object that a failure leaks.
TEST_P(VulkanBothWaysTest, MemoryMayRunOutInAnyCallToTheDriver) {
  const Module module = Chain(kKind, 2).Build();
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
  const auto executable = Load(Chain(kKind, 2));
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
    EXPECT_EQ(Outcome(*Load(Chain(kKind, 1)), {1}), Ints{101});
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
}  // namespace ferry::gpu_test
