#include "client/ssh/ssh_tunnel.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/ssh/agent_file.h"
#include "client/ssh/subprocess.h"
#include "common/environment.h"
#include "common/hash.h"
#include "common/status.h"
#include "common/temporary_folder.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/address.h"

namespace ferry {
namespace {

using Command = std::vector<std::string>;

constexpr absl::Duration kAnswerTime = absl::Seconds(30);
// The agent gives each kind of GPU 20 s to list its devices.
constexpr absl::Duration kStartTime = absl::Seconds(90);

// Whatever the login shell is, this hands each line that follows to a POSIX one. `read` takes no
// byte past the line, so a command can read on from there.
constexpr const char* kShell = R"(exec sh -c 'while read -r line; do eval "$line"; done')";

// Login scripts print too, so each answer starts with this.
constexpr std::string_view kAnswer = "ferry answers: ";

// With no getconf, the fifth byte of a program tells its width.
constexpr const char* kProbe =
    R"sh(say() { printf '\nferry answers: %s\n' "$1"; }; )sh"
    R"sh(libc=$(getconf GNU_LIBC_VERSION 2>/dev/null || { ls /lib/ld-musl* >/dev/null 2>&1 && echo musl; }); )sh"
    R"sh(bits=$(getconf LONG_BIT 2>/dev/null || echo $((32 * $(od -An -j4 -N1 -tu1 /bin/sh)))); )sh"
    R"sh(say "$(uname -s),$(uname -m),$bits,$libc")sh";

// Takes the agent's hash and size. Any failure ends the shell, or it would run the rest of the
// agent's bytes as commands. Agents of other builds are dropped after a month.
constexpr const char* kInstall =
    R"sh(folder=${XDG_CACHE_HOME:-$HOME/.cache}/ferry/agents; agent=$folder/ferry-agent-%s; )sh"
    R"sh(size=%d; whole() { [ -f "$1" ] && [ $(wc -c <"$1") = $size ]; }; )sh"
    R"sh(whole "$agent" || { mkdir -p "$folder" && say send && head -c $size >"$agent.$$" && )sh"
    R"sh(whole "$agent.$$" && chmod 700 "$agent.$$" && mv -f "$agent.$$" "$agent" && )sh"
    R"sh({ find "$folder" -name 'ferry-agent-*' -mtime +30 -exec rm -f {} + || true; }; } || )sh"
    R"sh({ rm -f "$agent.$$"; exit 1; }; say installed)sh";

constexpr const char* kStart = R"(exec "$agent" --listen 127.0.0.1:0 --tunnelled)";

bool HasOnly(const std::string& text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

// The arguments of ssh that say where to log in.
Command Destination(const std::string& address) {
  std::string rest = address.substr(kSshScheme.size());
  if (rest.ends_with('/')) rest.pop_back();
  const size_t at = rest.rfind('@');
  const std::string user = at == std::string::npos ? "" : rest.substr(0, at);
  const std::string place = rest.substr(at + 1);
  const bool has_port = place.find(':') != std::string::npos && !place.ends_with(']');
  const absl::StatusOr<Address> host =
      Catch([&] { return ParseAddress(has_port ? place : place + ":22"); });
  // ssh may put these names in a shell command, or take them for options.
  if (!host.ok() || host->host.starts_with('-') || user.starts_with('-') || at == 0 ||
      !HasOnly(user, "._-@")) {
    Fail("\"%s\" is not an ssh address; write ssh://[USER@]HOST[:PORT]", address);
  }
  Command words;
  if (!user.empty()) words = {"-l", user};
  if (has_port) words.insert(words.end(), {"-p", std::to_string(host->port)});
  words.insert(words.end(), {"--", host->host});
  return words;
}

// A socket's path must be short, and ssh reads punctuation in it.
std::string SocketsParent() {
  const std::string chosen = Environment("TMPDIR");
  return chosen.starts_with('/') && chosen.size() <= 48 && HasOnly(chosen, "/._-") ? chosen
                                                                                   : "/tmp";
}

// What a step is for, and what to do if it fails.
struct Step {
  const char* purpose;
  const char* cure;
};
constexpr Step kLogIn = {
    "log in", "check that `ssh HOST true` works, and that no login script reads its input"};
constexpr Step kCopy = {"copy the agent", "check that the home folder there has room"};
constexpr Step kRun = {"start the agent",
                       "it needs glibc 2.34, and a home folder that may hold programs"};
constexpr Step kForward = {"open a tunnel", "sshd there must have AllowTcpForwarding on for you"};

class SshTunnel : public Tunnel {
 public:
  SshTunnel(const std::string& address, LoginHooks hooks)
      : address_(address),
        hooks_(std::move(hooks)),
        destination_(Destination(address)),
        folder_(SocketsParent()) {}

  std::string socket_path() const override { return folder_ / "agent"; }

  bool Open(const WaitCheck& check) override {
    const std::scoped_lock lock(mutex_);
    if (login_ && !login_->Ended()) return false;
    check_ = [&] {
      check();
      if (hooks_.cancelled && hooks_.cancelled()) {
        throw Error(absl::StatusCode::kCancelled, "cancelled");
      }
    };
    try {
      Install(LogIn());
      Send(kStart + std::string("\n"), kRun);
      Forward(ParseAddress(Receive(kRun, kStartTime, "listening on ")).port);
      return true;
    } catch (...) {
      if (login_) login_->End(absl::ZeroDuration());
      throw;
    }
  }

 private:
  std::string log_path() const { return folder_ / "log"; }
  std::string control_path() const { return folder_ / "control"; }

  Command Ssh(const Command& options) const {
    Command command = absl::StrSplit(Environment("FERRY_SSH"), ' ', absl::SkipEmpty());
    if (command.empty()) command = {"ssh"};
    command.insert(command.end(), {"-S", control_path()});
    command.insert(command.end(), options.begin(), options.end());
    command.insert(command.end(), destination_.begin(), destination_.end());
    return command;
  }

  BoardFacts LogIn() {
    for (const std::string& stale : {socket_path(), control_path(), log_path()}) {
      unlink(stale.c_str());
    }
    // A link is dead after a minute's silence; a slow one may hold an answer back for much of that.
    Command command =
        Ssh({"-M", "-T", "-oControlPersist=no", "-oRemoteCommand=none", "-oClearAllForwardings=yes",
             "-oConnectTimeout=15", "-oServerAliveInterval=5", "-oServerAliveCountMax=12"});
    command.emplace_back(kShell);
    login_.emplace(command, log_path());
    Send(kProbe + std::string("\n"), kLogIn);
    const std::vector<std::string> facts = absl::StrSplit(Receive(kLogIn, kAnswerTime), ',');
    if (facts.size() != 4) Failed(kLogIn);
    return {facts[0], facts[1], facts[2], facts[3]};
  }

  void Install(const BoardFacts& facts) {
    constexpr size_t kPiece = 64 << 10;
    const Bytes agent = OrThrow(MapFile(FindAgent(AgentArchitecture(address_, facts))));
    Send(absl::StrFormat(kInstall, Sha256(agent.view()).substr(0, 16), agent.size()) + "\n", kCopy);
    if (Receive(kCopy, kAnswerTime) != "send") return;
    for (size_t sent = 0; sent < agent.size(); sent += kPiece) {
      if (hooks_.on_copy) hooks_.on_copy(sent, agent.size());
      Send(agent.view().substr(sent, kPiece), kCopy);
    }
    Receive(kCopy, absl::InfiniteDuration());
  }

  // To a socket in a private folder, as any user of this machine could reach a port. The server is
  // asked only when a tunnel is used, so one is tried first.
  void Forward(int port) {
    const std::string agent = absl::StrFormat("127.0.0.1:%d", port);
    for (Command request :
         {Command{"-W", agent}, Command{"-O", "forward", "-L", socket_path() + ":" + agent}}) {
      request.insert(request.end(), {"-F", "/dev/null", "-oProxyCommand=false"});
      if (!Subprocess(Ssh(request), log_path()).Finish(check_)) Failed(kForward);
    }
  }

  void Send(std::string_view bytes, const Step& step) {
    if (!login_->Write(bytes, check_)) Failed(step);
  }

  // Returns the rest of the next line that starts with `prefix`.
  std::string Receive(const Step& step, absl::Duration limit, std::string_view prefix = kAnswer) {
    absl::Duration start = MonotonicTime();
    const WaitCheck check = [&] {
      check_();
      // Until the control socket appears, the user may be typing a password.
      if (access(control_path().c_str(), F_OK) != 0) start = MonotonicTime();
      if (MonotonicTime() - start > limit) Failed(step);
    };
    while (const std::optional<std::string> line = login_->ReadLine(check)) {
      if (line->starts_with(prefix)) return line->substr(prefix.size());
    }
    Failed(step);
  }

  [[noreturn]] void Failed(const Step& step) {
    constexpr size_t kMostQuoted = 1000;
    login_->End();
    const Bytes log = MapFile(log_path()).value_or(Bytes());
    std::string said(log.view().substr(log.size() - std::min(log.size(), kMostQuoted)));
    std::erase(said, '\r');
    absl::StripAsciiWhitespace(&said);
    throw Error(absl::StatusCode::kUnavailable,
                absl::StrFormat("%s: cannot %s; %s%s", address_, step.purpose, step.cure,
                                said.empty() ? "" : ". ssh said:\n" + said));
  }

  const std::string address_;
  const LoginHooks hooks_;
  const Command destination_;
  const TemporaryFolder folder_;
  std::mutex mutex_;
  // Valid only during Open().
  WaitCheck check_;
  // The ssh whose remote command is the shell, and then the agent.
  std::optional<Subprocess> login_;
};

}  // namespace

std::shared_ptr<Tunnel> MakeSshTunnel(const std::string& address, LoginHooks hooks) {
  return std::make_shared<SshTunnel>(address, std::move(hooks));
}

}  // namespace ferry
