// The OpenCL back end on a real driver, behind a spy that counts its calls and makes them fail.

#include <cstring>
#include <filesystem>
#include <map>
#include <thread>
#include <tuple>
#include <type_traits>

#include "common/temporary_folder.h"
#include "device_agents/opencl/adapter.h"
#include "device_agents/runtime/code_cache.h"
#include "tests/device_agents/gpu/gpu_fixture.h"

namespace ferry::gpu_test {
namespace {

using absl::StatusCode;
using opencl::Adapter;
using opencl::Api;
using testing::ElementsAre;
using testing::Key;

constexpr const char* kKind = "opencl";

// There is one at a time, as OpenCL's functions have no room for a pointer to it.
class Spy {
 public:
  Spy() { current_ = this; }
  Spy(const Spy&) = delete;
  Spy& operator=(const Spy&) = delete;

  static void Attach(Api& api){
#define FERRY_WRAP(name) Wrap<&Api::name>(api.name, #name);
      FERRY_OPENCL_FUNCTIONS(FERRY_WRAP)
#undef FERRY_WRAP
  }

  // By the function's name.
  std::map<std::string, int> calls;
  // Those made and not yet released.
  int objects = 0;
  // Given each call but a release. A failure is returned in place of the call.
  std::function<cl_int(const std::string& function)> intercept;

 private:
  template <auto kMember, typename Result, typename... Arguments>
  static void Wrap(Result (*&function)(Arguments...), const char* name) {
    static Result (*real)(Arguments...);
    static const std::string kName = name;
    real = function;
    function = [](Arguments... arguments) -> Result {
      Spy& spy = *current_;
      ++spy.calls[kName];
      const bool releases = kName.starts_with("clRelease");
      const cl_int failure = spy.intercept && !releases ? spy.intercept(kName) : CL_SUCCESS;
      const auto last = std::get<sizeof...(arguments) - 1>(std::tuple(arguments...));
      if constexpr (std::is_pointer_v<Result>) {
        if (last != nullptr) *last = failure;
        const Result made = failure == CL_SUCCESS ? real(arguments...) : nullptr;
        spy.objects += made != nullptr;
        return made;
      } else {
        if (failure != CL_SUCCESS) return failure;
        if constexpr (std::is_same_v<decltype(last), cl_event* const>)
          spy.objects += last != nullptr;
        spy.objects -= releases;
        return real(arguments...);
      }
    };
  }

  static inline Spy* current_ = nullptr;
};

// The first device. Built programs go to an empty cache.
Adapter FirstAdapter() {
  static const TemporaryFolder kCache;
  setenv("FERRY_CACHE_DIR", kCache.path().c_str(), /*overwrite=*/1);
  const Adapters<Adapter> found = opencl::FindAdapters();
  if (found.usable.empty()) Fail("%s", found.notes.at(0));
  return found.usable.front();
}

void Open(std::shared_ptr<GpuAdapter>& adapter) {
  adapter = std::make_shared<Adapter>(FirstAdapter());
}

INSTANTIATE_TEST_SUITE_P(, AnyGpuTest, testing::Values(GpuSetUp{"OpenCl", Open}),
                         testing::PrintToStringParamName());

class OpenClTest : public BackEndTest<Adapter> {
 protected:
  void SetUp() override {
    adapter_ = FirstAdapter();
    Spy::Attach(adapter_.api);
  }
  void TearDown() override { EXPECT_EQ(spy_.objects, 0); }

  Spy spy_;
};

TEST_F(OpenClTest, ListsItsDevicesWithSoftwareLast) {
  const FoundDevices found = LocalDevices(kKind, "bench3", {});
  const proto::DeviceInfo& info = found.devices.at(0)->info();
  EXPECT_EQ(info.id(), "bench3/opencl:0");
  EXPECT_EQ(info.target(), "opencl");
  EXPECT_EQ(OpenLocalDevice(info.id(), {})->info().name(), info.name());
  EXPECT_TRUE(std::ranges::is_sorted(
      found.devices, {}, [](const auto& each) { return each->info().gpu().software(); }));
  for (const auto& device : found.devices) {
    const proto::GpuDescription& gpu = device->info().gpu();
    EXPECT_NE(gpu.driver(), "");
    EXPECT_LT(gpu.limits().binding_bytes(), int64_t{1} << 31);
    EXPECT_LE(gpu.limits().workgroup_size(), 256);
    EXPECT_LE(gpu.limits().bindings(), 24);
    EXPECT_TRUE(!device->info().name().starts_with("pthread") || gpu.software());
  }
}

TEST_F(OpenClTest, ASteadyRunOnlyEnqueuesAndWaits) {
  const auto executable = Load(Chain(kKind, 40));
  Outcome(*executable, Ramp(100));
  Outcome(*executable, Ramp(9));
  EXPECT_EQ(spy_.calls["clCreateBuffer"], 2);
  spy_.calls.clear();
  EXPECT_EQ(Outcome(*executable, Ramp(100, 1)), Ramp(100, 4001));
  EXPECT_EQ(Outcome(*executable, Ramp(9, 2)), Ramp(9, 4002));
  EXPECT_THAT(spy_.calls, ElementsAre(Key("clEnqueueNDRangeKernel"), Key("clEnqueueReadBuffer"),
                                      Key("clEnqueueWriteBuffer"), Key("clFinish"), Key("clFlush"),
                                      Key("clGetEventProfilingInfo"), Key("clReleaseEvent"),
                                      Key("clWaitForEvents")));
  EXPECT_EQ(spy_.calls["clEnqueueWriteBuffer"], 2);
  EXPECT_EQ(spy_.calls["clReleaseEvent"], 4);
}

TEST_F(OpenClTest, LongWorkIsEnqueuedInPartsAndCanBeStoppedBetweenThem) {
  ModuleBuilder builder(kKind);
  builder.Launch("increment", {kX, kY}).set_flops("1000000000000*n");
  const auto executable = Load(builder);
  EXPECT_EQ(Outcome(*executable, Ramp(6400)), Ramp(6400, 1));
  EXPECT_EQ(spy_.calls["clFlush"], 100);

  // The first wait outlasts both the timeout and the interval at which a caller is asked.
  spy_.intercept = [&](const std::string& function) {
    if (function == "clWaitForEvents") std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return CL_SUCCESS;
  };
  spy_.calls.clear();
  const CallOptions cancel{.cancelled = [&] { return spy_.calls["clFlush"] > 0; }};
  ExpectError(executable->Run(Feed(Ramp(6400)), cancel), StatusCode::kCancelled, {});
  EXPECT_EQ(spy_.calls["clFlush"], 2);
  EXPECT_EQ(spy_.calls["clFinish"], 1);
  ExpectError(executable->Run(Feed(Ramp(6400)), {.timeout = absl::Milliseconds(250)}),
              StatusCode::kDeadlineExceeded, {"--timeout"});
  EXPECT_LE(spy_.calls["clFlush"], 4);
  spy_.intercept = nullptr;
  EXPECT_EQ(Outcome(*executable, Ramp(6400, 5)), Ramp(6400, 6));
}

TEST_F(OpenClTest, AfterAKernelFailsTheNextCallWorks) {
  const auto executable = Load(Chain(kKind, 3));
  spy_.intercept = [](const std::string& function) {
    return function == "clWaitForEvents" ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                                         : CL_SUCCESS;
  };
  ExpectError(executable->Run(Feed(Ramp(9)), {}), StatusCode::kAborted, {"faults", "try again"});
  EXPECT_EQ(spy_.objects, 0);
  spy_.intercept = nullptr;
  EXPECT_EQ(Outcome(*executable, Ramp(9)), Ramp(9, 300));
}

TEST_F(OpenClTest, MemoryMayRunOutInAnyCallToTheDriver) {
  const Module module = Chain(kKind, 1).Build();
  OrThrow(TryLoad(module));
  for (int failing = 0;; ++failing) {
    int countdown = failing;
    bool in_cache = false;
    spy_.intercept = [&](const std::string& function) {
      if (countdown-- != 0) return CL_SUCCESS;
      in_cache = function == "clCreateProgramWithBinary" || function == "clBuildProgram";
      return CL_OUT_OF_HOST_MEMORY;
    };
    const auto executable = TryLoad(module);
    const absl::Status status =
        executable.ok() ? (*executable)->Run(Feed({1}), {}).status() : executable.status();
    const bool failed = countdown < 0;
    spy_.intercept = nullptr;
    if (failed && !in_cache) {
      ExpectError(status, StatusCode::kResourceExhausted, {"out of memory"});
    } else {
      EXPECT_TRUE(status.ok()) << status;
    }
    if (executable.ok()) {
      EXPECT_EQ(Outcome(**executable, {1}), Ints{101}) << failing;
    }
    if (failed) continue;
    EXPECT_GT(failing, 20);
    break;
  }
}

TEST_F(OpenClTest, KeepsBuiltProgramsOnDiskAndIgnoresABadOne) {
  const ModuleBuilder builder = Chain(kKind, 1);
  const auto hits = [&] {
    spy_.calls.clear();
    EXPECT_EQ(Outcome(*Load(builder), {1}), Ints{101});
    return spy_.calls["clCreateProgramWithSource"] == 0;
  };
  const TemporaryFolder folder;
  const ScopedVariable cache("FERRY_CACHE_DIR", folder.path());
  EXPECT_FALSE(hits());
  EXPECT_TRUE(hits());
  const std::string file = std::filesystem::directory_iterator(folder / "opencl")->path();
  std::filesystem::resize_file(file, std::filesystem::file_size(file) - 1);
  EXPECT_FALSE(hits());
  EXPECT_TRUE(hits());
  CodeCache::Of(kKind).Store(adapter_.identity + std::string(builder.Build().blobs[0].view()),
                             "whole, but not a program that the driver knows");
  EXPECT_FALSE(hits());
  EXPECT_EQ(spy_.calls["clCreateProgramWithBinary"], 1);
  adapter_.identity += "a newer driver";
  EXPECT_FALSE(hits());
  const ScopedVariable unwritable("FERRY_CACHE_DIR", file);
  EXPECT_FALSE(hits());
}

TEST_F(OpenClTest, SourceThatDoesNotBuildGivesTheLog) {
  Module module = OneLaunch(kKind, "increment").Build();
  module.blobs[0] = Bytes::CopyOf("kernel void increment() { no_such_name = 1; }");
  module.manifest.mutable_blobs(0)->set_bytes(module.blobs[0].size());
  ExpectError(TryLoad(module), StatusCode::kFailedPrecondition, {"cannot compile", "no_such_name"});
}

TEST_F(OpenClTest, RefusesAKernelThatTheDriverGivesTooFewThreads) {
  adapter_.api.clGetKernelWorkGroupInfo = [](cl_kernel, cl_device_id, cl_uint, size_t bytes,
                                             void* value, size_t*) {
    const uint64_t answer = 63;
    std::memcpy(value, &answer, bytes);
    return CL_SUCCESS;
  };
  ExpectError(TryLoad(Chain(kKind, 1).Build()), StatusCode::kFailedPrecondition,
              {"node \"add\"", "kernel \"add\" has 64 threads", "only 63", "--target opencl"});
  adapter_.gpu.mutable_limits()->set_shared_bytes(62);
  ExpectError(TryLoad(Chain(kKind, 1).Build()), StatusCode::kInvalidArgument, {"63 bytes"});
}

TEST_F(OpenClTest, RefusesAModuleThatDoesNotMatchItsCode) {
  using Change = std::function<void(proto::Kernel&, proto::Launch&)>;
  const std::map<std::string, Change> cases = {
      {"no kernel \"other\"", [](auto& kernel, auto&) { kernel.set_name("other"); }},
      {"no threads", [](auto& kernel, auto&) { kernel.set_threads(0); }},
      {"257 threads", [](auto& kernel, auto&) { kernel.set_threads(257); }},
      {"takes 7 arguments", [](auto&, auto& launch) { launch.add_scalars("1"); }},
      {"has a window", [](auto&, auto& launch) { launch.add_windows(); }}};
  for (const auto& [phrase, change] : cases) {
    ModuleBuilder builder(kKind);
    proto::Launch& launch = builder.Launch("increment", {kX, kY});
    change(*builder.variant().mutable_kernels(0), launch);
    ExpectError(TryLoad(builder.Build()), StatusCode::kInvalidArgument, {"invalid", phrase});
  }
}

}  // namespace
}  // namespace ferry::gpu_test
