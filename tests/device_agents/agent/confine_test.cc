// What a module's native code can and cannot do. It only ever tries the test's own files and agent.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "absl/strings/match.h"
#include "common/system_file.h"
#include "tests/device_agents/agent/agent_fixture.h"

namespace ferry {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t kText = -1;
constexpr char kToken[] = "a-secret-of-some-length";

class ConfineTest : public AgentTest {
 protected:
  void SetUp() override {
    // Anyone may read these, so that it is not their modes that protect them.
    chmod(files_.path().c_str(), 0777);
    OrThrow(WriteFile(token_, kToken));
    setenv("FERRY_TOKEN", kToken, 1);
    setenv("NVIDIA_API_KEY", kToken, 1);
    const FileDescriptor inherited(
        fcntl(FileDescriptor(open(token_.c_str(), O_RDONLY)).get(), F_DUPFD, 100));
    StartWith({});
    for (const std::string& note : OrThrow(server_->ListDevices()).notes) {
      if (!note.starts_with("workers are not fully confined") ||
          absl::StrContains(note, "on a GPU;"))
        continue;
      ASSERT_EQ(std::getenv("CI"), nullptr) << note;
      GTEST_SKIP() << note;
    }
  }
  void TearDown() override {
    unsetenv("FERRY_TOKEN");
    unsetenv("NVIDIA_API_KEY");
  }

  void StartWith(std::vector<std::string> flags) {
    module_.reset();
    flags.insert(flags.end(), {"--token-file", token_});
    Start(flags, kToken);
    module_ = Load(SystemCallModule());
  }

  // The call's result, which is minus errno if it fails.
  absl::StatusOr<int> Try(std::array<int64_t, 5> call, const std::string& text = "") {
    std::vector<int64_t> words(call.begin(), call.end());
    words.resize(call.size() + (text.size() / 8) + 1);
    std::memcpy(&words[call.size()], text.c_str(), text.size());
    const std::vector<Tensor> inputs = {
        Tensor::FromInts(DType::kInt64, {std::ssize(words)}, words)};
    FERRY_ASSIGN_OR_RETURN(const RunResult result, module_->Run(inputs, {}));
    return static_cast<int>(result.outputs[0].DoubleAt(0));
  }
  int Open(const std::string& path, int flags = O_RDONLY) {
    return OrThrow(Try({SYS_openat, AT_FDCWD, kText, flags, 0600}, path));
  }
  std::string OfWorker(const char* file) {
    return absl::StrFormat("/proc/%d/%s", Workers().at(0), file);
  }

  TemporaryFolder files_;
  const std::string token_ = files_ / "token";
  std::unique_ptr<Executable> module_;
};

TEST_F(ConfineTest, AModuleGetsNoSocketNoProgramAndNoTokenAndTheAgentGoesOn) {
  for (const int family : {AF_INET, AF_INET6, AF_UNIX, AF_NETLINK})
    EXPECT_EQ(OrThrow(Try({SYS_socket, family, SOCK_DGRAM})), -EPERM);
  EXPECT_EQ(OrThrow(Try({SYS_execve, kText}, "/bin/true")), -EPERM);
  EXPECT_EQ(OrThrow(Try({SYS_clone, SIGCHLD})), -EPERM);
  EXPECT_EQ(Open(token_), -EACCES);
  EXPECT_EQ(Open(files_ / "new", O_WRONLY | O_CREAT), -EPERM);
  EXPECT_EQ(OrThrow(Try({SYS_unlinkat, AT_FDCWD, kText}, token_)), -EPERM);
  for (const char* file : {"environ", "mem"})
    EXPECT_EQ(Open(absl::StrFormat("/proc/%d/%s", agent_->pid(), file)), -EACCES);
  EXPECT_EQ(OrThrow(Try({SYS_kill, agent_->pid(), 0})), -EPERM);
  EXPECT_EQ(OrThrow(Try({SYS_sched_setaffinity, agent_->pid(), 8, kText}, "\xff")), -EPERM);
  EXPECT_GE(Open("/proc/meminfo"), 0);
  ExpectServing();
}

TEST_F(ConfineTest, WithNoConfineItGetsThemAndTheAgentSaysSo) {
  StartWith({"--no-confine"});
  EXPECT_THAT(OrThrow(server_->ListDevices()).notes, Contains(HasSubstr("--no-confine")));
  EXPECT_THAT(warnings_, Contains(HasSubstr("workers are not fully confined")));
  EXPECT_GE(OrThrow(Try({SYS_socket, AF_INET, SOCK_DGRAM})), 0);
  EXPECT_GE(Open(token_), 0);
  // The program takes the worker's place, and then exits or is killed, whichever comes first.
  ExpectError(Try({SYS_execve, kText}, "/bin/true"), absl::StatusCode::kAborted, {"board/cpu:0"});
}

TEST_F(ConfineTest, ATokenAmongTheDriversFilesIsNamed) {
  const auto names_it = Contains(HasSubstr("read " + token_ + " on a GPU"));
  EXPECT_THAT(OrThrow(server_->ListDevices()).notes, Not(names_it));
  StartWith({"--driver-path", files_.path()});
  EXPECT_THAT(OrThrow(server_->ListDevices()).notes, names_it);
}

TEST_F(ConfineTest, AWorkerIsNotRootAndInheritsNoSecret) {
  EXPECT_NE(OrThrow(Try({SYS_geteuid})), 0);
  EXPECT_EQ(SystemFile(OfWorker("status")).NumberAfter("CapEff:"), 0);
  EXPECT_EQ(OrThrow(Try({SYS_fcntl, 100, F_GETFD})), -EBADF);
  EXPECT_THAT(std::string(OrThrow(MapFile(OfWorker("environ"))).view()), Not(HasSubstr(kToken)));
}

TEST_F(ConfineTest, AWorkerKeepsToItsMemory) {
  StartWith({"--max-worker-memory", "200M"});
  Module greedy = AddModule({1});
  greedy.manifest.mutable_variants(0)->mutable_buffers(3)->set_bytes("400000000");
  ExpectError(Load(greedy)->Run(Floats({1}), {}), absl::StatusCode::kResourceExhausted,
              {"out of memory"});
  ExpectServing();
}

}  // namespace
}  // namespace ferry
