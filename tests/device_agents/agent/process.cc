#include "tests/device_agents/agent/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "common/status.h"

namespace ferry {
namespace {

struct ProcessState {
  char state = 0;
  pid_t parent = 0;
};

std::optional<ProcessState> StateOf(pid_t pid) {
  std::string line;
  if (!std::getline(std::ifstream(absl::StrFormat("/proc/%d/stat", pid)), line)) return {};
  ProcessState result;
  std::istringstream(line.substr(line.rfind(')') + 1)) >> result.state >> result.parent;
  return result;
}

}  // namespace

Process::Process(std::vector<std::string> arguments) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) Bug("cannot make a pipe");
  output_ = FileDescriptor(ends[0]);
  const FileDescriptor input(ends[1]);
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn() cannot set a death signal.
  pid_ = vfork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(input.get(), STDOUT_FILENO);
    dup2(input.get(), STDERR_FILENO);
    execv(argv[0], argv.data());
    _exit(127);
  }
  if (pid_ < 0) Bug("cannot start %s", arguments[0]);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Signal(int signal) const {
  if (!status_) kill(pid_, signal);
}

std::string Process::Read(char end) {
  std::string text;
  for (char c = 0; read(output_.get(), &c, 1) == 1 && c != end;) text += c;
  return text;
}

int Process::Wait() {
  if (!status_) {
    int status = 0;
    waitpid(pid_, &status, 0);
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return *status_;
}

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(entry.path().filename().string(), &pid)) continue;
    if (const auto state = StateOf(pid); state && state->parent == parent) children.push_back(pid);
  }
  return children;
}

bool IsRunning(pid_t pid) {
  const auto state = StateOf(pid);
  return state && state->state != 'Z';
}

int CountDescriptors(pid_t pid) {
  const std::filesystem::directory_iterator descriptors(absl::StrFormat("/proc/%d/fd", pid));
  return static_cast<int>(std::distance(descriptors, {}));
}

bool Eventually(const std::function<bool()>& condition, absl::Duration limit) {
  for (const absl::Time end = absl::Now() + limit; !condition();) {
    if (absl::Now() > end) return false;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return true;
}

}  // namespace ferry
