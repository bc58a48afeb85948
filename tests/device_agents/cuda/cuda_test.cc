// The CUDA back end on the test double of its driver, which aborts at any misuse or leak.

#include <array>
#include <map>
#include <thread>

#include "device_agents/cuda/context.h"
#include "tests/device_agents/cuda/fake_driver.h"
#include "tests/device_agents/gpu/gpu_fixture.h"
#include "tests/device_agents/step_times.h"

namespace ferry::gpu_test {
namespace {

using absl::StatusCode;
using cuda::Adapter;
using cuda::Context;
using fake_cuda::FakeDriver;
using fake_cuda::LoadFakeDriver;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr const char* kKind = "cuda";
constexpr int kOutOfMemory = 2;
constexpr absl::Duration kKernelTime = absl::Microseconds(fake_cuda::kKernelMicroseconds);

void Open(std::shared_ptr<GpuAdapter>& adapter) {
  LoadFakeDriver();
  adapter = std::make_shared<Adapter>(cuda::FindAdapters().usable.at(0));
}

INSTANTIATE_TEST_SUITE_P(, AnyGpuTest, testing::Values(GpuSetUp{"Cuda", Open}),
                         testing::PrintToStringParamName());

class CudaTest : public BackEndTest<Adapter> {
 protected:
  void SetUp() override {
    driver_.recovers = true;
    driver_.calls.clear();
    adapter_ = cuda::FindAdapters().usable.at(0);
  }
  void TearDown() override {
    EXPECT_EQ(driver_.shares, 0);
    EXPECT_EQ(driver_.calls["cuCtxPushCurrent"], driver_.calls["cuCtxPopCurrent"]);
    driver_ = before_;
    driver_.recovers = true;
  }

  FakeDriver& driver_ = LoadFakeDriver();
  const FakeDriver before_ = driver_;
};

TEST_F(CudaTest, ListsEachGpuWithTheArchitecturesThatItRuns) {
  driver_.gpus = {{"Nano", 53, true}, {"GTX 980", 52}, {"Orin", 87, true}, {"RTX 5090", 120}};
  driver_.calls.clear();
  const FoundDevices found = LocalDevices(kKind, "rack", {});
  std::vector<std::string> listed;
  for (const auto& device : found.devices) {
    const proto::DeviceInfo& info = device->info();
    listed.push_back(info.id() + " " + info.name() + " " + info.target());
  }
  EXPECT_THAT(listed, ElementsAre("rack/cuda:0 RTX 5090 cuda:sm_90", "rack/cuda:1 Nano cuda:sm_53",
                                  "rack/cuda:2 Orin cuda:sm_87"));
  EXPECT_THAT(found.notes, ElementsAre(HasSubstr("cuda: GTX 980 is left out: it is sm_52")));
  const proto::GpuDescription& orin = found.devices.at(2)->info().gpu();
  EXPECT_THAT(orin.features(), ElementsAre("float64", "sm_53", "sm_60", "sm_61", "sm_62", "sm_70",
                                           "sm_72", "sm_75", "sm_80", "sm_86", "sm_87"));
  EXPECT_EQ(orin.driver(), "CUDA 12.4");
  EXPECT_EQ(orin.limits().shared_bytes(), 49152);
  EXPECT_EQ(orin.limits().bindings(), 24);
  EXPECT_EQ(orin.limits().binding_bytes(), 2'147'483'392);
  EXPECT_EQ(driver_.calls["cuDevicePrimaryCtxRetain"], 0);

  ModuleBuilder builder = OneLaunch(kKind, "increment");
  builder.variant().mutable_requirements()->add_features("sm_87");
  const auto first = OrThrow(found.devices[0]->Load(builder.Build(), {}));
  const auto second = OrThrow(found.devices[2]->Load(builder.Build(), {}));
  EXPECT_EQ(Outcome(*first, Outcome(*second, {1})), Ints{3});
  ExpectError(found.devices[1]->Load(builder.Build(), {}), StatusCode::kFailedPrecondition,
              {"needs sm_87", "--target cuda:sm_53"});
}

TEST_F(CudaTest, ADriverThatCannotStartGivesANote) {
  driver_.gpus.clear();
  EXPECT_THAT(LocalDevices(kKind, "test", {}).notes,
              ElementsAre(HasSubstr("cuda: the driver found no GPU")));
  driver_.intercept = [](const std::string&) { return 803; };
  EXPECT_THAT(LocalDevices(kKind, "test", {}).notes,
              ElementsAre(HasSubstr("cannot start: error 803")));
}

TEST_F(CudaTest, ASteadyRunIsOneGraphBetweenCopies) {
  const auto executable = Load(Chain(kKind, 40));
  Outcome(*executable, Ramp(100));
  Outcome(*executable, Ramp(9));
  EXPECT_EQ(driver_.calls["cuMemAlloc"], 2);
  driver_.calls.clear();
  EXPECT_EQ(Outcome(*executable, Ramp(100, 1)), Ramp(100, 4001));
  EXPECT_EQ(Outcome(*executable, Ramp(9, 2)), Ramp(9, 4002));
  EXPECT_THAT(driver_.calls,
              ElementsAre(Pair("cuCtxPopCurrent", 2), Pair("cuCtxPushCurrent", 2),
                          Pair("cuEventElapsedTime", 2), Pair("cuEventRecord", 4),
                          Pair("cuGraphLaunch", 2), Pair("cuMemcpyDtoHAsync", 2),
                          Pair("cuMemcpyHtoDAsync", 2), Pair("cuStreamSynchronize", 2)));
}

TEST_F(CudaTest, GivesAKernelItsTextSizesAndSignedScalars) {
  ModuleBuilder builder(kKind);
  builder.Launch("wild", {kX, kY}, -7);
  int launches = 0;
  driver_.run_kernel = [&](const fake_cuda::KernelLaunch& launch) {
    ++launches;
    EXPECT_EQ(launch.ptx, builder.Build().blobs[0].view());
    EXPECT_EQ(launch.entry, "wild");
    EXPECT_EQ(launch.blocks, 3);
    EXPECT_EQ(launch.threads, 64);
    const auto number = [&](int i) { return *static_cast<const int32_t*>(launch.parameters[i]); };
    EXPECT_THAT((std::array{number(2), number(3), number(4)}), ElementsAre(0, 129, -7));
  };
  Outcome(*Load(builder), Ramp(129));
  EXPECT_EQ(launches, 1);
}

TEST_F(CudaTest, TimesLeaveOutTheCopies) {
  const auto executable = Load(WithAnIdleLaunch(kKind));
  EXPECT_EQ(OrThrow(executable->Run(Feed({1}), {})).device_time, 2 * kKernelTime);
  EXPECT_THAT(StepTimes(executable->Profile(Feed({1}), 2, {})),
              ElementsAre(kKernelTime, absl::ZeroDuration(), kKernelTime));
  adapter_.max_workgroups = 2;
  EXPECT_THAT(StepTimes(Load(OneLaunch(kKind, "increment"))->Profile(Feed(Ramp(5)), 1, {})),
              ElementsAre(3 * kKernelTime));
}

TEST_F(CudaTest, LongWorkIsSeveralGraphsAndCanBeStoppedBetweenThem) {
  ModuleBuilder builder(kKind);
  builder.Launch("increment", {kX, kY}).set_flops("1000000000000*n");
  const auto executable = Load(builder);
  EXPECT_EQ(Outcome(*executable, Ramp(6400)), Ramp(6400, 1));
  EXPECT_EQ(driver_.calls["cuGraphLaunch"], 100);

  // The first wait outlasts both the timeout and the interval at which a caller is asked.
  driver_.intercept = [&](const std::string& function) {
    if (function == "cuEventSynchronize")
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return 0;
  };
  driver_.calls.clear();
  const CallOptions cancel{.cancelled = [&] { return driver_.calls["cuGraphLaunch"] > 0; }};
  ExpectError(executable->Run(Feed(Ramp(6400)), cancel), StatusCode::kCancelled, {});
  EXPECT_EQ(driver_.calls["cuGraphLaunch"], 2);
  ExpectError(executable->Run(Feed(Ramp(6400)), {.timeout = absl::Milliseconds(250)}),
              StatusCode::kDeadlineExceeded, {"--timeout"});
  EXPECT_LE(driver_.calls["cuGraphLaunch"], 4);
  driver_.intercept = nullptr;
  EXPECT_EQ(Outcome(*executable, Ramp(6400, 5)), Ramp(6400, 6));
}

TEST_F(CudaTest, AFaultGivesAnErrorAndTheNextCallGetsANewContext) {
  const auto executable = Load(OneLaunch(kKind, "wild"));
  ExpectError(executable->Run(Feed({-1}), {}), StatusCode::kAborted,
              {"CUDA_ERROR_ILLEGAL_ADDRESS (its meaning) while running", "try again"});
  EXPECT_EQ(driver_.shares, 0);
  EXPECT_EQ(Outcome(*executable, {1, 0}), (Ints{0, 1}));
}

TEST_F(CudaTest, AFaultNeverResetsAContextThatOtherCodeHolds) {
  const auto executable = Load(OneLaunch(kKind, "wild"));
  {
    const Context other_code(adapter_);
    ExpectError(executable->Run(Feed({-1}), {}), StatusCode::kAborted, {"ILLEGAL_ADDRESS"});
    ExpectError(executable->Run(Feed({0}), {}), StatusCode::kAborted, {"in a new process"});
    EXPECT_EQ(driver_.shares, 1);
  }
  EXPECT_EQ(Outcome(*executable, {0}), Ints{0});
}

TEST_F(CudaTest, MemoryMayRunOutInAnyCallToTheDriver) {
  const Module module = Chain(kKind, 2).Build();
  for (int failing = 0;; ++failing) {
    int countdown = failing;
    driver_.intercept = [&](const std::string&) { return countdown-- == 0 ? kOutOfMemory : 0; };
    const auto executable = TryLoad(module);
    const absl::Status status =
        executable.ok() ? (*executable)->Profile(Feed({1}), 1, {}).status() : executable.status();
    if (countdown >= 0) {
      EXPECT_TRUE(status.ok());
      EXPECT_GT(failing, 30);
      break;
    }
    ExpectError(status, StatusCode::kResourceExhausted, {"out of memory"});
    if (executable.ok()) {
      EXPECT_EQ(Outcome(**executable, {1}), Ints{201}) << failing;
    }
  }
}

TEST_F(CudaTest, PtxThatDoesNotCompileGivesTheLog) {
  Module module = OneLaunch(kKind, "increment").Build();
  // What follows the blob is no part of it.
  module.blobs[0] = Bytes::CopyOf("nonsense, and more").Slice(0, 8);
  module.manifest.mutable_blobs(0)->set_bytes(8);
  ExpectError(TryLoad(module), StatusCode::kFailedPrecondition,
              {"cannot compile", "CUDA_ERROR_INVALID_PTX", "no version in \"nonsense\""});
}

TEST_F(CudaTest, RefusesAKernelThatIsMissingOrGetsTooFewThreads) {
  ExpectError(TryLoad(OneLaunch(kKind, "other").Build()), StatusCode::kInvalidArgument,
              {"no kernel \"other\""});
  driver_.max_kernel_threads = 32;
  ExpectError(TryLoad(Chain(kKind, 1).Build()), StatusCode::kFailedPrecondition,
              {"kernel \"add\" has 64 threads", "only 32"});
}

using CudaDeathTest = CudaTest;

TEST_F(CudaDeathTest, TheDoubleNoticesMisuse) {
  const cuda::Api& api = adapter_.api;
  cuda::Address address = 0;
  EXPECT_DEATH(api.cuMemAlloc(&address, 4), "no current context");
  const auto in_context = [&](const std::function<void()>& work) {
    const Context context(adapter_);
    const Context::Current current(context);
    api.cuMemAlloc(&address, 4);
    work();
  };
  EXPECT_DEATH(in_context([] {}), "leaked");
  EXPECT_DEATH(in_context([&] { api.cuMemFree(address), api.cuMemFree(address); }), "destroyed");
  EXPECT_DEATH(in_context([&] { api.cuMemcpyHtoDAsync(address, "abc", 4, nullptr); }), "pinned");
}

// In a process of its own, as each can load only one driver.
TEST(OldCudaDeathTest, RunsWithOnlyTheSymbolsOfCuda10) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    LoadFakeDriver(FERRY_FAKE_CUDA_FOLDER "/../old");
    const Module module = Chain(kKind, 2).Build();
    const auto executable = OrThrow(OpenLocalDevice("test/cuda:0", {})->Load(module, {}));
    const bool old = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGraphInstantiate_v2") == nullptr;
    return old && Outcome(*executable, {1}) == Ints{201};
  };
  EXPECT_EXIT(_exit(run() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace ferry::gpu_test
