// The CPU device, through the interface that its users see, and its thread pool.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>

#include "common/file.h"
#include "common/module_file.h"
#include "common/temporary_folder.h"
#include "device_agents/cpu/thread_pool.h"
#include "device_agents/runtime/devices.h"
#include "tests/common/errors.h"
#include "tests/device_agents/step_times.h"
#include "tests/device_agents/test_modules.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// Counts the program's allocations.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)  // These own operator new.
extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }
#else
void* operator new(size_t size) {
  ++allocations;
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
#endif

namespace ferry {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

absl::StatusOr<std::unique_ptr<Executable>> TryLoad(const Module& module, int threads = 2) {
  return OpenLocalDevice("here/cpu:0", {})->Load(module, {.threads = threads});
}

std::unique_ptr<Executable> Load(const Module& module, int threads = 2) {
  return OrThrow(TryLoad(module, threads));
}

// float32 0, 1, 2 and so on.
std::vector<Tensor> Ramp(int64_t count) {
  Tensor x(DType::kFloat32, {count});
  std::iota(x.AsMutable<float>().begin(), x.AsMutable<float>().end(), 0.0F);
  return {x};
}

std::vector<float> Outcome(Executable& executable, const std::vector<Tensor>& inputs) {
  const Tensor y = OrThrow(executable.Run(inputs, {})).outputs.at(0);
  return {y.As<float>().begin(), y.As<float>().end()};
}

std::vector<float> RampPlus(const std::vector<float>& weights, int64_t count) {
  std::vector<float> sums;
  for (int64_t i = 0; i < count; ++i) sums.push_back(i + weights[i % weights.size()]);
  return sums;
}

proto::Variant& VariantOf(Module& module) { return *module.manifest.mutable_variants(0); }

proto::Launch& LaunchOf(Module& module) {
  return *VariantOf(module).mutable_program(0)->mutable_launch();
}

TEST(CpuDevice, DescribesItself) {
  const auto devices = LocalDevices("cpu", "bench3", {{"board", "pc"}}).devices;
  const proto::DeviceInfo& info = devices.at(0)->info();
  EXPECT_EQ(info.id(), "bench3/cpu:0");
  EXPECT_EQ(info.kind(), "cpu");
  EXPECT_EQ(info.labels().at("board"), "pc");
  const LoadReport report = Load(CopyModule(), 0)->load_report();
  EXPECT_EQ(report.threads, info.cpu().cores());
  EXPECT_EQ(report.target, info.target());
}

TEST(CpuDevice, RunsOneModuleAtAnyLengthOnAnyCountOfThreads) {
  const std::vector<float> weights = {0.5, -3, 7};
  for (const int threads : {1, 2, 5}) {
    const auto executable = Load(AddModule(weights), threads);
    for (const int64_t count : {0, 1, 17, 1'000'003, 17, 65'537}) {
      EXPECT_TRUE(Outcome(*executable, Ramp(count)) == RampPlus(weights, count)) << count;
    }
  }
}

TEST(CpuDevice, StaysRightAsPlansAreEvicted) {
  const auto executable = Load(AddModule({1}));
  for (int i = 0; i < 300; ++i)
    ASSERT_EQ(Outcome(*executable, Ramp(i % 101)), RampPlus({1}, i % 101));
}

TEST(CpuDevice, LoadingLeavesLargeWeightsIntactInMemoryAndInFiles) {
  std::vector<float> weights(2'500'001);
  std::iota(weights.begin(), weights.end(), 1.0F);
  const Module in_memory = AddModule(weights);
  const TemporaryFolder folder;
  OrThrow(SaveModule(in_memory, folder / "m.ferry"));
  for (const Module& module :
       {in_memory, OrThrow(ParseModule(OrThrow(MapFile(folder / "m.ferry"))))}) {
    EXPECT_TRUE(Outcome(*Load(module), Ramp(2'500'003)) == RampPlus(weights, 2'500'003));
    EXPECT_TRUE(VerifyBlobs(module).ok());
  }
}

TEST(CpuDevice, NeverMistakesOneModulesCodeForAnothers) {
  const auto first = Load(CopyModule());
  Module renamed = CopyModule();
  std::string code(renamed.blobs[0].view());
  for (size_t at = 0; (at = code.find("spin", at)) != std::string::npos;) code[at] = 'S';
  renamed.blobs[0] = Bytes::CopyOf(code);
  VariantOf(renamed).add_kernels()->set_name("spin");
  ExpectError(TryLoad(renamed), StatusCode::kInvalidArgument, {"no kernel \"spin\""});
  EXPECT_TRUE(TryLoad(SpinModule()).ok());
}

TEST(CpuDevice, ASteadyRunAllocatesOnlyItsOutputs) {
  const auto executable = Load(AddModule({1}));
  const std::vector<Tensor> inputs = Ramp(100'003);
  Outcome(*executable, inputs);
  Outcome(*executable, Ramp(5));
  const CallOptions options{.timeout = absl::Hours(1), .cancelled = [] { return false; }};

  int64_t before = allocations;
  std::vector<Tensor> outputs;
  outputs.emplace_back(DType::kFloat32, inputs[0].dims());
  const int64_t for_outputs = allocations - before;
  before = allocations;
  const bool ok = executable->Run(inputs, options).ok();
  EXPECT_GT(for_outputs, 0);
  EXPECT_EQ(allocations - before, for_outputs);
  EXPECT_TRUE(ok);
}

TEST(CpuDevice, ACachedPlanDoesNotLetAWrongTypeThrough) {
  const auto executable = Load(CopyModule());
  Outcome(*executable, Ramp(4));
  ExpectError(executable->Run(std::vector{Tensor(DType::kInt8, {4})}, {}),
              StatusCode::kInvalidArgument, {"\"x\"", "int8", "float32"});
}

TEST(CpuDevice, TheErrorWordNamesTheNodeAndIsCleared) {
  const auto executable = Load(GatherModule({10, 20, 30}));
  ExpectError(executable->Run(std::vector{Tensor::FromInts(DType::kInt64, {2}, {0, 3})}, {}),
              StatusCode::kInvalidArgument, {"node \"lookup\": an index is out of range"});
  EXPECT_THAT(Outcome(*executable, {Tensor::FromInts(DType::kInt64, {2}, {2, 0})}),
              ElementsAre(30, 10));
}

// The slow module would take a quarter of an hour over this input.
constexpr int64_t kEndless = 1'000'000;

TEST(CpuDevice, ATimeoutStopsALaunchAndTheNextRunSucceeds) {
  for (const int threads : {1, 3}) {
    const auto executable = Load(SlowModule(), threads);
    ExpectError(executable->Run(Ramp(kEndless), {.timeout = absl::Milliseconds(50)}),
                StatusCode::kDeadlineExceeded, {"50ms", "--timeout"});
    EXPECT_THAT(Outcome(*executable, Ramp(3)), ElementsAre(0, 1, 2));
  }
}

TEST(CpuDevice, CancellationIsPolledOnTheCallingThread) {
  const std::thread::id caller = std::this_thread::get_id();
  int polls = 0;
  const CallOptions options{.cancelled = [&] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return ++polls % 3 == 0;
  }};
  ExpectError(Load(SlowModule())->Run(Ramp(kEndless), options), StatusCode::kCancelled, {});
  ExpectError(Load(CopyModule())->Bench(Ramp(100'000), {.runs = 1'000'000'000}, options),
              StatusCode::kCancelled, {});
}

TEST(CpuDevice, CallersTakeTurns) {
  const auto executable = Load(AddModule({2}));
  std::vector<std::jthread> callers;
  for (const int64_t count : {20'011, 30'011, 70'001}) {
    callers.emplace_back([&, count] {
      for (int i = 0; i < 10; ++i)
        EXPECT_TRUE(Outcome(*executable, Ramp(count)) == RampPlus({2}, count));
    });
  }
}

TEST(CpuDevice, AWaitForATurnHasItsOwnLimit) {
  const auto executable = Load(CopyModule());
  const auto call_meanwhile = [&](std::span<const double>) {
    const std::jthread other([&] {
      ExpectError(executable->Run(Ramp(1), {.queue_timeout = absl::Milliseconds(10)}),
                  StatusCode::kUnavailable, {"10ms", "--queue-timeout"});
    });
  };
  EXPECT_TRUE(
      executable->Bench(Ramp(1), {.runs = 1, .warm_up = {}, .on_samples = call_meanwhile}, {})
          .ok());
}

TEST(CpuDevice, FlushesDenormalsOnlyDuringARun) {
  const std::vector<Tensor> tiny = {
      Tensor::FromDoubles(DType::kFloat32, {300'007}, std::vector<double>(300'007, 1e-40))};
  EXPECT_TRUE(Outcome(*Load(AddModule({0})), tiny) == std::vector<float>(300'007, 0));
  const volatile float denormal = 1e-40F;
  EXPECT_GT(denormal + denormal, 0);
}

TEST(CpuDevice, BenchReportsSamplesAndMemory) {
  const BenchResult result =
      OrThrow(Load(AddModule({1, 2}), 1)->Bench(Ramp(1024), {.runs = 7, .warm_up = {}}, {}));
  EXPECT_THAT(result.samples_ms, testing::AllOf(testing::SizeIs(7), testing::Each(testing::Gt(0))));
  EXPECT_GT(result.first_run, absl::ZeroDuration());
  // An input, a temporary and an output, then the weights and the scratch with their padding.
  EXPECT_EQ(result.peak_memory_bytes, (3 * 4096) + 64 + 128);
}

TEST(CpuDevice, ProfileTimesEachStep) {
  const auto executable = Load(AddModule({1}));
  EXPECT_THAT(StepTimes(executable->Profile(Ramp(1009), 3, {})),
              ElementsAre(testing::Gt(absl::ZeroDuration()), testing::Gt(absl::ZeroDuration())));
  ExpectError(executable->Profile(Ramp(1), -1, {}), StatusCode::kInvalidArgument, {"from 1 to"});
}

TEST(CpuDevice, RefusesARunTooLargeForMemoryAndCarriesOn) {
  Module module = AddModule({1});
  VariantOf(module).mutable_buffers(3)->set_bytes("4*n*n*n");
  const auto executable = Load(module, 1);
  EXPECT_THAT(Outcome(*executable, Ramp(2)), ElementsAre(1, 2));
  ExpectError(executable->Run(Ramp(100'000), {}), StatusCode::kResourceExhausted,
              {"4000000000400128 bytes are needed", "are available"});
  EXPECT_THAT(Outcome(*executable, Ramp(2)), ElementsAre(1, 2));
}

TEST(CpuDevice, RefusesAModuleForAnotherCpuAndABadCountOfThreads) {
  Module module = CopyModule();
  ExpectError(TryLoad(module, -1), StatusCode::kInvalidArgument, {"threads", "-1"});
  ExpectError(TryLoad(module, 100'000), StatusCode::kInvalidArgument, {"threads", "1024"});
  VariantOf(module).mutable_requirements()->add_features("avx9000");
  ExpectError(TryLoad(module), StatusCode::kFailedPrecondition, {"avx9000", "--target"});
}

using Damage = std::pair<std::string, void (*)(Module&)>;

// The buffers of AddModule() are the input, the output, the weights and the temporary.
proto::Buffer& BufferOf(Module& module, int index) {
  return *VariantOf(module).mutable_buffers(index);
}

TEST(CpuDevice, RefusesAnInvalidManifestAtLoad) {
  const std::vector<Damage> cases = {
      {"holds 1", [](Module& m) { m.blobs.pop_back(); }},
      {"instead of 9", [](Module& m) { m.manifest.mutable_blobs(1)->set_bytes(9); }},
      {"\"float33\"", [](Module& m) { m.manifest.mutable_inputs(0)->set_dtype("float33"); }},
      {"symbol \"k\"", [](Module& m) { m.manifest.mutable_outputs(0)->set_shape(0, "k"); }},
      {"dimension -1", [](Module& m) { m.manifest.mutable_outputs(0)->set_shape(0, "-1"); }},
      {"not a size", [](Module& m) { m.manifest.add_checks(); }},
      {"blob 2", [](Module& m) { VariantOf(m).set_code_blob(2); }},
      {"cannot be loaded", [](Module& m) { VariantOf(m).set_code_blob(1); }},
      {"kernel \"absent\"", [](Module& m) { VariantOf(m).add_kernels()->set_name("absent"); }},
      {"unknown action", [](Module& m) { VariantOf(m).add_program(); }},
      {"input 1", [](Module& m) { BufferOf(m, 0).set_input(1); }},
      {"output 1", [](Module& m) { BufferOf(m, 1).set_output(1); }},
      {"\"y\" has 0 buffers", [](Module& m) { BufferOf(m, 1).mutable_temporary(); }},
      {"\"x\" has 2 buffers", [](Module& m) { BufferOf(m, 3).set_input(0); }},
      {"unknown source", [](Module& m) { BufferOf(m, 3).clear_source(); }},
      {"count of -4", [](Module& m) { BufferOf(m, 3).set_bytes("-4"); }},
      {"blob 7", [](Module& m) { BufferOf(m, 2).mutable_constant()->set_blob(7); }},
      {"of 5 bytes", [](Module& m) { BufferOf(m, 2).set_bytes("5"); }},
      {"of n bytes", [](Module& m) { BufferOf(m, 2).set_bytes("n"); }},
      {"at offset", [](Module& m) { BufferOf(m, 2).mutable_constant()->set_offset(-64); }},
      {"kernel 2", [](Module& m) { LaunchOf(m).set_kernel(2); }},
      {"buffer 4", [](Module& m) { LaunchOf(m).add_buffers(4); }},
      {"\"n +\" is not a size", [](Module& m) { LaunchOf(m).set_tasks("n +"); }},
      {"symbol \"q\"", [](Module& m) { LaunchOf(m).add_scalars("q"); }},
  };
  for (const auto& [message, damage] : cases) {
    Module module = AddModule({1});
    damage(module);
    ExpectError(TryLoad(module), StatusCode::kInvalidArgument, {"the module is", message});
  }
}

TEST(CpuDevice, RefusesSizesThatProveWrongBeforeAnyKernelRuns) {
  const std::vector<Damage> cases = {
      {"\"x\" takes 12 bytes", [](Module& m) { BufferOf(m, 0).set_bytes("8*n"); }},
      {"\"y\" takes 12 bytes", [](Module& m) { BufferOf(m, 1).set_bytes("4"); }},
      {"no step writes", [](Module& m) { LaunchOf(m).mutable_buffers()->RemoveLast(); }},
      {"n - 4 comes to -1", [](Module& m) { LaunchOf(m).set_tasks("n - 4"); }},
      {"shape [-2]", [](Module& m) { m.manifest.mutable_outputs(0)->set_shape(0, "n - 5"); }},
  };
  for (const auto& [message, damage] : cases) {
    Module module = CrashModule();
    damage(module);
    ExpectError(Load(module)->Run(Ramp(3), {}), StatusCode::kInvalidArgument, {message});
  }
}

TEST(ThreadPool, RunsEachTaskOnce) {
  std::mt19937 random(3);
  for (const int threads : {1, 2, 3, 7}) {
    ThreadPool pool(threads, threads == 3 ? absl::ZeroDuration() : absl::Milliseconds(2));
    for (int launch = 0; launch < 2000; ++launch) {
      // Now and then the workers fall asleep.
      if (launch % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      std::vector<int> counts(random() % 200);
      const auto body = [&](int64_t begin, int64_t end, int thread) {
        ASSERT_TRUE(begin < end && thread >= 0 && thread < threads);
        for (int64_t i = begin; i < end; ++i) ++counts.at(i);
      };
      pool.Run(std::ssize(counts), 1 << (random() % 30), body, [] {});
      ASSERT_EQ(counts, std::vector<int>(counts.size(), 1));
    }
  }
}

TEST(ThreadPool, CountsTasksPast32Bits) {
  constexpr int64_t kTasks = (int64_t{1} << 40) + 7;
  std::atomic<int64_t> total = 0;
  ThreadPool(3, absl::Milliseconds(2))
      .Run(kTasks, 1e6, [&](int64_t begin, int64_t end, int) { total += end - begin; }, [] {});
  EXPECT_EQ(total, kTasks);
}

TEST(ThreadPool, RunsATinyLaunchInOneCall) {
  std::vector<std::tuple<int64_t, int64_t, int>> calls;
  ThreadPool(4, absl::Milliseconds(2))
      .Run(100, 500, [&](auto... arguments) { calls.emplace_back(arguments...); }, [] {});
  EXPECT_THAT(calls, ElementsAre(std::tuple(0, 100, 0)));
}

// Returns the worker of a pool of two, having waited for it to start on its own share.
pthread_t MeetWorker(ThreadPool& pool) {
  pthread_t worker{};
  std::atomic<int> started = 0;
  const auto body = [&](int64_t begin, int64_t /*end*/, int thread) {
    EXPECT_EQ(begin, thread);
    if (thread == 1) worker = pthread_self();
    // Either would take the other's share too, if it ended first.
    for (++started; started < 2;) std::this_thread::yield();
  };
  pool.Run(2, 1e6, body, [] {});
  return worker;
}

TEST(ThreadPool, WakesASleepingWorker) {
  ThreadPool pool(2, absl::Milliseconds(2));
  const pthread_t worker = MeetWorker(pool);
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  EXPECT_EQ(MeetWorker(pool), worker);
}

TEST(ThreadPool, DoesNotWaitForAStalledWorker) {
  static std::atomic<bool> stalled;
  ThreadPool pool(2, absl::Milliseconds(2));
  const auto previous = std::signal(SIGUSR1, [](int) {
    for (stalled = true; stalled;) std::this_thread::yield();
  });
  pthread_kill(MeetWorker(pool), SIGUSR1);
  while (!stalled) std::this_thread::yield();

  std::vector<std::pair<int64_t, int64_t>> chunks;
  pool.Run(
      16, 1e6, [&](int64_t begin, int64_t end, int) { chunks.emplace_back(begin, end); }, [] {});
  stalled = false;
  std::signal(SIGUSR1, previous);
  // Its own share from the front, then the worker's from the back.
  EXPECT_EQ(chunks, (decltype(chunks){
                        {0, 4}, {4, 6}, {6, 7}, {7, 8}, {12, 16}, {10, 12}, {9, 10}, {8, 9}}));
}

}  // namespace
}  // namespace ferry
