#include "device_agents/agent/spawner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <vector>

#include "common/status.h"

namespace ferry {
namespace {

// A killed process lingers only while it frees its memory, or is stuck in a driver.
constexpr int kEndTimeoutMilliseconds = 5000;

void Report(const FileDescriptor& lifeline, const WorkerProcess::Fate& fate) {
  send(lifeline.get(), &fate, sizeof(fate), MSG_DONTWAIT | MSG_NOSIGNAL);
}

// "SIGSEGV (Segmentation fault)".
std::string DescribeSignal(int signal) {
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? absl::StrFormat("signal %d", signal)
                         : absl::StrFormat("SIG%s (%s)", name, sigdescr_np(signal));
}

// When memory runs out, the kernel should take a worker rather than the agent.
void VolunteerForOutOfMemoryKill() {
  const FileDescriptor file(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  if (file.valid()) WriteAll(file, "1000", "oom_score_adj").IgnoreError();
}

// The helper process. It alone kills and reaps workers, so it never signals a reused process id.
class Helper {
 public:
  Helper(FileDescriptor socket, const Spawner::WorkerMain& worker_main)
      : requests_(std::in_place, std::move(socket)), worker_main_(worker_main) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    child_signals_ = FileDescriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  // Returns when the agent has gone, and every worker after it.
  void Run() {
    try {
      while (true) Step();
    } catch (const ChannelClosed&) {
      for (const auto& [pid, child] : children_) kill(pid, SIGKILL);
      for (const auto& [pid, child] : children_) waitpid(pid, nullptr, 0);
    }
  }

 private:
  struct Child {
    FileDescriptor lifeline;
    bool killed = false;
  };

  void Step() {
    std::vector<pollfd> watched;
    for (const auto& [pid, child] : children_) {
      watched.push_back({.fd = child.killed ? -1 : child.lifeline.get(), .events = POLLIN});
    }
    watched.push_back({.fd = child_signals_.get(), .events = POLLIN});
    watched.push_back({.fd = requests_->socket(), .events = POLLIN});
    if (poll(watched.data(), watched.size(), -1) <= 0) return;

    auto event = watched.begin();
    for (auto& [pid, child] : children_) {
      if ((event++)->revents == 0) continue;
      kill(pid, SIGKILL);
      child.killed = true;
    }
    if ((event++)->revents != 0) Reap();
    if (event->revents != 0) StartWorker();
  }

  void Reap() {
    signalfd_siginfo info{};
    while (read(child_signals_.get(), &info, sizeof(info)) > 0) {
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (auto child = children_.extract(pid)) {
        Report(child.mapped().lifeline, {.wait_status = status});
      }
    }
  }

  void StartWorker() {
    std::vector<FileDescriptor> ends;
    try {
      ends = requests_->ReceiveDescriptors(2);
    } catch (const ChannelClosed&) {
      throw;
    } catch (const Error&) {
      // Out of descriptors: the session sees its sockets close, and the others go on.
      return;
    }
    FileDescriptor& lifeline = ends[0];
    const pid_t helper = getpid();
    const pid_t pid = fork();
    if (pid < 0) return Report(lifeline, {.fork_error = errno});
    if (pid > 0) {
      children_[pid].lifeline = std::move(lifeline);
      return;
    }

    lifeline.Close();
    children_.clear();
    requests_.reset();
    child_signals_.Close();
    prctl(PR_SET_NAME, "ferry-worker");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != helper) _exit(1);
    VolunteerForOutOfMemoryKill();
    _exit(Catch([&] { worker_main_(std::move(ends[1])); }).ok() ? 0 : 1);
  }

  std::optional<Channel> requests_;
  const Spawner::WorkerMain& worker_main_;
  FileDescriptor child_signals_;
  std::map<pid_t, Child> children_;
};

}  // namespace

bool WorkerProcess::Ended() const {
  pollfd wanted{.fd = lifeline_.get(), .events = POLLIN};
  return !lifeline_.valid() || poll(&wanted, 1, 0) > 0;
}

void WorkerProcess::End() {
  const FileDescriptor lifeline = std::move(lifeline_);
  if (!lifeline.valid()) return;
  shutdown(lifeline.get(), SHUT_WR);
  pollfd wanted{.fd = lifeline.get(), .events = POLLIN};
  while (poll(&wanted, 1, kEndTimeoutMilliseconds) < 0 && errno == EINTR) {
  }
  Fate fate;
  if (recv(lifeline.get(), &fate, sizeof(fate), MSG_DONTWAIT) == sizeof(fate)) fate_ = fate;
}

Error WorkerProcess::Explain(const std::string& device) {
  End();
  if (!fate_) {
    return {absl::StatusCode::kUnavailable,
            absl::StrFormat("the agent lost its worker on %s; try again", device)};
  }
  if (fate_->fork_error != 0) {
    return {absl::StatusCode::kResourceExhausted,
            absl::StrFormat("the agent cannot start a worker on %s: %s", device,
                            std::strerror(fate_->fork_error))};
  }
  const int status = fate_->wait_status;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    return {absl::StatusCode::kAborted,
            absl::StrFormat("the worker on %s was killed (SIGKILL), as happens when the machine "
                            "runs out of memory; the agent is still serving",
                            device)};
  }
  const std::string cause = WIFSIGNALED(status)
                                ? DescribeSignal(WTERMSIG(status))
                                : absl::StrFormat("exit status %d", WEXITSTATUS(status));
  return {absl::StatusCode::kAborted,
          absl::StrFormat("the module crashed on %s with %s; the agent is still serving", device,
                          cause)};
}

Spawner::Spawner(const WorkerMain& worker_main) {
  auto [ours, theirs] = MakeSocketPair();
  // If the agent was started with SIGCHLD ignored, the kernel would discard every exit status.
  std::signal(SIGCHLD, SIG_DFL);
  helper_ = fork();
  if (helper_ < 0) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("cannot start a process: %s", std::strerror(errno)));
  }
  if (helper_ == 0) {
    ours.Close();
    prctl(PR_SET_NAME, "ferry-spawner");
    FileDescriptor socket = std::move(theirs);
    _exit(Catch([&] { Helper(std::move(socket), worker_main).Run(); }).ok() ? 0 : 1);
  }
  requests_.emplace(std::move(ours));
}

Spawner::~Spawner() {
  requests_.reset();
  waitpid(helper_, nullptr, 0);
}

std::unique_ptr<WorkerProcess> Spawner::Spawn(WaitCheck check) {
  auto [lifeline, helper_end] = MakeSocketPair();
  auto [socket, worker_end] = MakeSocketPair();
  try {
    requests_->SendDescriptors(std::array{helper_end.get(), worker_end.get()});
  } catch (const ChannelClosed&) {
    throw Error(absl::StatusCode::kUnavailable, "the agent can start no more workers; restart it");
  }
  return std::make_unique<WorkerProcess>(std::move(lifeline),
                                         Channel(std::move(socket), std::move(check)));
}

bool Spawner::Alive() const {
  siginfo_t info{};
  return waitid(P_PID, helper_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

}  // namespace ferry
