#include "client/ssh/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "absl/time/clock.h"
#include "common/status.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

// After SIGTERM, which lets ssh restore the terminal at a prompt.
constexpr absl::Duration kExitTime = absl::Seconds(1);
constexpr size_t kLongestLine = 4096;

}  // namespace

Subprocess::Subprocess(const std::vector<std::string>& command, const std::string& log) {
  // Unlike a pipe, a socket can be written to with no risk of SIGPIPE.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    OrThrow(SystemError(errno, "cannot open a socket"));
  }
  socket_ = FileDescriptor(ends[0]);
  const FileDescriptor theirs(ends[1]);

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_APPEND, 0600);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&pid_, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) OrThrow(SystemError(error, "cannot start " + command[0]));
}

void Subprocess::Await(int16_t event, const WaitCheck& check) const {
  pollfd wanted{.fd = socket_.get(), .events = event};
  do {
    check();
  } while (poll(&wanted, 1, static_cast<int>(absl::ToInt64Milliseconds(kCheckInterval))) <= 0);
}

bool Subprocess::Write(std::string_view bytes, const WaitCheck& check) {
  while (!bytes.empty()) {
    Await(POLLOUT, check);
    const ssize_t count =
        send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::optional<std::string> Subprocess::ReadLine(const WaitCheck& check) {
  std::string line;
  while (line.size() < kLongestLine) {
    Await(POLLIN, check);
    char next = 0;
    if (recv(socket_.get(), &next, 1, MSG_DONTWAIT) != 1) return std::nullopt;
    if (next == '\n') break;
    line += next;
  }
  return line;
}

bool Subprocess::Ended() {
  // A host program that ignores SIGCHLD leaves no status to collect.
  if (int status = 0; !wait_status_ && waitpid(pid_, &status, WNOHANG) != 0) wait_status_ = status;
  return wait_status_.has_value();
}

bool Subprocess::Finish(const WaitCheck& check) {
  shutdown(socket_.get(), SHUT_WR);
  while (ReadLine(check)) {
  }
  End();
  return wait_status_ == 0;
}

void Subprocess::End(absl::Duration grace) {
  const auto ends_within = [&](absl::Duration limit) {
    const absl::Duration deadline = MonotonicTime() + limit;
    while (!Ended() && MonotonicTime() < deadline) absl::SleepFor(absl::Milliseconds(2));
    return Ended();
  };
  shutdown(socket_.get(), SHUT_WR);
  if (ends_within(grace)) return;
  kill(pid_, SIGTERM);
  if (ends_within(kExitTime)) return;
  kill(pid_, SIGKILL);
  ends_within(absl::InfiniteDuration());
}

}  // namespace ferry
