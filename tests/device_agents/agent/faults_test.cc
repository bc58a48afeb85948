// Crashes, time limits, queues and vanishing peers.

#include <csignal>
#include <filesystem>

#include "absl/time/clock.h"
#include "tests/device_agents/agent/agent_fixture.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr absl::Duration kShort = absl::Milliseconds(50);

TEST_F(AgentTest, ACrashNamesItsSignalAndHarmsNoOtherSession) {
  const auto bystander = Load(CopyModule());
  const std::vector<pid_t> workers = Workers();
  const auto crash = Load(CrashModule());
  ExpectError(crash->Run(Floats({1}), {}), StatusCode::kAborted,
              {"crashed", "SIGSEGV", "board/cpu:0"});
  ExpectError(crash->Bench(Floats({1}), {}, {}), StatusCode::kAborted,
              {"crashed", "SIGSEGV", "board/cpu:0"});
  ExpectCopies(*bystander);
  EXPECT_EQ(Workers(), workers);
}

TEST_F(AgentTest, ATimeoutNamesTheLimitAndTheNextRunSucceeds) {
  const auto slow = Load(SlowModule());
  ExpectError(slow->Run(Floats(std::vector<double>(100'000)), {.timeout = kShort}),
              StatusCode::kDeadlineExceeded, {"50ms", "--timeout"});
  EXPECT_THAT(Workers(), IsEmpty());
  ExpectCopies(*slow);
}

TEST_F(AgentTest, ATimeoutStopsAKernelThatNeverReturns) {
  const auto spin = Load(SpinModule());
  ExpectError(spin->Run(Floats({1}), {.timeout = kShort}), StatusCode::kDeadlineExceeded,
              {"50ms", "--timeout"});
  ExpectError(spin->Bench(Floats({1}), {}, {.timeout = kShort}), StatusCode::kDeadlineExceeded,
              {"50ms", "--timeout"});
  EXPECT_THAT(Workers(), IsEmpty());
  ExpectServing();
}

TEST_F(AgentTest, ABenchmarksTimeoutIsForEachExecution) {
  const BenchOptions silent_for_long = {.runs = 1, .warm_up = absl::Seconds(2)};
  EXPECT_EQ(Load(SlowModule())
                ->Bench(Floats({1}), silent_for_long, {.timeout = absl::Milliseconds(500)})
                .status(),
            absl::OkStatus());
}

TEST_F(AgentTest, CancellingEndsTheWorkerAndTheNextCallReloads) {
  const auto slow = Load(SlowModule());
  const auto call = StartRun(*slow, 100'000);
  call->Cancel();
  ExpectError(call->Wait(), StatusCode::kCancelled, {"cancelled"});
  EXPECT_TRUE(Eventually([&] { return Workers().empty() && !Busy(); }));
  ExpectCopies(*slow);
}

TEST_F(AgentTest, ACallWaitsForTheDeviceUpToItsQueueTimeout) {
  const auto spin = Load(SpinModule());
  const auto copy = Load(CopyModule());
  const auto holder = StartRun(*spin);
  const std::vector large = {
      Tensor(DType::kFloat32, {1 << 20}, Bytes::CopyOf(std::string(4 << 20, 0)))};
  ExpectError(copy->Run(large, {.queue_timeout = kShort}), StatusCode::kUnavailable,
              {"busy after 50ms", "--queue-timeout"});
  ExpectError(copy->Bench(Floats({1}), {}, {.queue_timeout = kShort}), StatusCode::kUnavailable,
              {"busy after 50ms", "--queue-timeout"});
  ExpectError(spin->Run(Floats({1}), {.queue_timeout = kShort}), StatusCode::kUnavailable,
              {"busy after 50ms", "--queue-timeout"});

  // Time in the queue does not count against the timeout.
  const absl::Time release = absl::Now() + absl::Milliseconds(1500);
  const auto release_later = [&] {
    if (absl::Now() > release) holder->Cancel();
    return false;
  };
  ExpectCopies(*copy, {.timeout = absl::Milliseconds(300), .cancelled = release_later});
  EXPECT_GT(absl::Now(), release);
}

TEST_F(AgentTest, AKilledClientFreesTheDevice) {
  const Process client({FERRY_BENCH_FOR_EVER, address_});
  ASSERT_TRUE(Eventually([&] { return Busy(); }));
  client.Signal(SIGKILL);
  ExpectServing();
  EXPECT_TRUE(Eventually([&] { return Workers().empty(); }));
}

TEST_F(AgentTest, AStoppedClientLosesItsTurnButAnIdleOneKeepsItsSession) {
  const auto idle = Load(CopyModule());
  const std::vector<pid_t> workers = Workers();
  const Process client({FERRY_BENCH_FOR_EVER, address_});
  ASSERT_TRUE(Eventually([&] { return Busy(); }));
  client.Signal(SIGSTOP);
  // Watched from outside, so that no call of this process helps to keep the idle session alive.
  EXPECT_TRUE(Eventually([&] { return Workers() == workers; }, absl::Seconds(15)));
  ExpectCopies(*idle, {.queue_timeout = absl::Seconds(1)});
  EXPECT_EQ(Workers(), workers);
}

TEST_F(AgentTest, AWorkerKilledInARunIsReported) {
  const auto spin = Load(SpinModule());
  const auto call = StartRun(*spin);
  kill(Workers().at(0), SIGKILL);
  ExpectError(call->Wait(), StatusCode::kAborted, {"SIGKILL"});
  ExpectServing();
}

TEST_F(AgentTest, AWorkerOrAnAgentLostBetweenCallsGoesUnnoticed) {
  const auto copy = Load(CopyModule());
  kill(Workers().at(0), SIGKILL);
  ASSERT_TRUE(Eventually([&] { return Workers().empty(); }));
  ExpectCopies(*copy);

  agent_.reset();
  std::filesystem::remove_all(cache_ / "blobs-0");
  Start();
  ExpectCopies(*copy);
}

TEST_F(AgentTest, AKilledAgentLeavesNoProcessAndItsClientsAreTold) {
  const auto spin = Load(SpinModule());
  const auto call = StartRun(*spin);
  const pid_t helper = Helper();
  const pid_t worker = Workers().at(0);
  agent_.reset();
  ExpectError(call->Wait(), StatusCode::kUnavailable, {address_});
  EXPECT_TRUE(Eventually([&] { return !IsRunning(helper) && !IsRunning(worker); }));
}

TEST_F(AgentTest, AnAgentThatLosesItsHelperSaysSoAndExits) {
  const auto spin = Load(SpinModule());
  const auto call = StartRun(*spin);
  const pid_t worker = Workers().at(0);
  kill(Helper(), SIGKILL);
  EXPECT_EQ(agent_->Wait(), 1);
  EXPECT_THAT(agent_->ReadToEnd(), testing::HasSubstr("start the agent again"));
  EXPECT_TRUE(Eventually([&] { return !IsRunning(worker); }));
}

TEST_F(AgentTest, SessionsLeaveNoProcessOrDescriptor) {
  const auto counts = [&] {
    return std::vector{CountDescriptors(agent_->pid()), CountDescriptors(Helper())};
  };
  const std::vector<int> before = counts();
  for (int i = 0; i < 5; ++i) {
    ExpectServing();
    EXPECT_FALSE(Load(CrashModule())->Run(Floats({1}), {}).ok());
    const auto spin = Load(SpinModule());
    StartRun(*spin);
    EXPECT_TRUE(Eventually([&] { return !Busy(); }));
  }
  EXPECT_TRUE(Eventually([&] { return Workers().empty() && counts() == before; }));
}

TEST_F(AgentTest, AWorkerInheritsNothingOfOtherSessions) {
  const auto first = Load(CopyModule());
  const int alone = CountDescriptors(Workers().at(0));
  const auto second = Load(CopyModule());
  const std::vector<pid_t> workers = Workers();
  EXPECT_THAT((std::vector{CountDescriptors(workers.at(0)), CountDescriptors(workers.at(1))}),
              ElementsAre(alone, alone));
}

}  // namespace
}  // namespace ferry
