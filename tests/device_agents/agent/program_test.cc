// ferry-agent as a program: its flags, its exit statuses and its signals.

#include <csignal>

#include "common/version.h"
#include "tests/device_agents/agent/agent_fixture.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

// The exit status and the output.
std::pair<int, std::string> RunAgent(std::vector<std::string> flags) {
  flags.insert(flags.begin(), FERRY_AGENT);
  Process agent(flags);
  std::string output = agent.ReadToEnd();
  return {agent.Wait(), output};
}

// The cache is opened before the port, so with this folder no agent ever gets to listen.
constexpr const char* kImpossibleCache = "--cache-dir=/dev/null/cache";

TEST(AgentProgramTest, PrintsItsHelpAndVersion) {
  EXPECT_THAT(RunAgent({"--help"}), Pair(0, AllOf(HasSubstr("--listen"), HasSubstr("Examples"))));
  EXPECT_THAT(RunAgent({"--version"}), Pair(0, "ferry-agent " + Version() + "\n"));
}

TEST(AgentProgramTest, BadUsageExitsWithTwoAndNamesTheFlag) {
  EXPECT_THAT(RunAgent({}), Pair(2, HasSubstr("--listen")));
  EXPECT_THAT(RunAgent({"--listen=7070", kImpossibleCache}), Pair(2, HasSubstr("HOST:PORT")));
  EXPECT_THAT(RunAgent({"--listen=127.0.0.1:0", kImpossibleCache}),
              Pair(2, HasSubstr("--cache-dir")));
  for (const std::string flag :
       {"--bogus", "--name=a/b", "--name=cpu", "--name=all", "--label=k", "--label=k=a,b",
        "--cache-size=0", "--cache-size=1X", "--cache-size=99999999T", "--max-input-size=-1"}) {
    EXPECT_THAT(RunAgent({"--listen=127.0.0.1:0", kImpossibleCache, flag}),
                Pair(2, HasSubstr(flag.substr(0, flag.find('=')))));
  }
}

TEST(AgentProgramTest, NeedsInsecureToListenBeyondLoopback) {
  EXPECT_THAT(RunAgent({"--listen=0.0.0.0:0", kImpossibleCache}), Pair(2, HasSubstr("--insecure")));
  EXPECT_THAT(RunAgent({"--listen=0.0.0.0:0", kImpossibleCache, "--insecure"}),
              Pair(2, AllOf(Not(HasSubstr("--insecure")), HasSubstr("--cache-dir"))));
}

TEST_F(AgentTest, APortInUseIsAnError) {
  EXPECT_THAT(RunAgent({"--listen", address_, "--cache-dir", cache_.path()}),
              Pair(1, AllOf(HasSubstr(address_), HasSubstr("in use"))));
  ExpectServing();
}

TEST_F(AgentTest, ExitsCleanlyOnASignalWithASessionOpen) {
  for (const int signal : {SIGTERM, SIGINT}) {
    const auto idle = Load(CopyModule());
    const pid_t worker = Workers().at(0);
    agent_->Signal(signal);
    EXPECT_EQ(agent_->Wait(), 0);
    EXPECT_FALSE(IsRunning(worker));
    EXPECT_EQ(agent_->ReadToEnd(), "");
    Start();
  }
}

TEST_F(AgentTest, ADrainLetsARunningCallFinish) {
  const auto slow = Load(SlowModule());
  const auto running = StartRun(*slow, 500);
  // As a terminal or systemd does, to every process.
  for (const pid_t pid : {Workers().at(0), Helper(), agent_->pid()}) kill(pid, SIGTERM);
  EXPECT_EQ(running->Wait(), absl::OkStatus());
  EXPECT_EQ(agent_->Wait(), 0);
}

TEST_F(AgentTest, ADrainRefusesOtherCallsAndASecondSignalStopsTheRest) {
  const auto spin = Load(SpinModule());
  const auto copy = Load(CopyModule());
  const auto running = StartRun(*spin);
  agent_->Signal(SIGTERM);
  ExpectError(copy->Run(Floats({1}), {}), StatusCode::kUnavailable, {"shutting down"});
  ExpectError(device_->Load(CopyModule(), {}), StatusCode::kUnavailable, {"shutting down"});
  EXPECT_TRUE(Busy());
  agent_->Signal(SIGTERM);
  EXPECT_EQ(running->Wait().code(), StatusCode::kUnavailable);
  EXPECT_EQ(agent_->Wait(), 0);
}

}  // namespace
}  // namespace ferry
