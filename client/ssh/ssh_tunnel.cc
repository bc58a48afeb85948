#include "client/ssh/ssh_tunnel.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/ssh/agent_file.h"
#include "client/ssh/subprocess.h"
#include "common/environment.h"
#include "common/hash.h"
#include "common/status.h"
#include "common/temporary_folder.h"
#include "rpc/address.h"

namespace ferry {
namespace {

using Command = std::vector<std::string>;

// Whatever the login shell is, this hands each line that follows to a POSIX one. `read` takes no
// byte past the line, so a command can read on from there.
constexpr const char* kShell = R"(exec sh -c 'while read -r line; do eval "$line"; done')";

// Login scripts print too, so each answer starts with this.
constexpr std::string_view kAnswer = "ferry answers: ";

constexpr const char* kProbe =
    R"sh(say() { printf '\nferry answers: %s\n' "$1"; }; )sh"
    R"sh(libc=$(getconf GNU_LIBC_VERSION 2>/dev/null || { ls /lib/ld-musl* >/dev/null 2>&1 && echo musl; }); )sh"
    R"sh(say "$(uname -s),$(uname -m),$(getconf LONG_BIT 2>/dev/null),$libc")sh";

// Takes the agent's hash and size. Any failure ends the shell, or it would run the rest of the
// agent's bytes as commands. Agents of other builds are dropped after a month.
constexpr const char* kInstall =
    R"sh(folder=${XDG_CACHE_HOME:-$HOME/.cache}/ferry/agents; agent=$folder/ferry-agent-%s; )sh"
    R"sh(size=%d; whole() { [ -f "$1" ] && [ $(wc -c <"$1") = $size ]; }; )sh"
    R"sh(whole "$agent" || { mkdir -p "$folder" && say send && head -c $size >"$agent.$$" && )sh"
    R"sh(whole "$agent.$$" && chmod 700 "$agent.$$" && mv -f "$agent.$$" "$agent" && )sh"
    R"sh({ find "$folder" -name 'ferry-agent-*' -mtime +30 -exec rm -f {} + || true; }; } || )sh"
    R"sh({ rm -f "$agent.$$"; exit 1; }; say installed)sh";

constexpr const char* kStart = R"(exec "$agent" --listen 127.0.0.1:0 --stop-with-stdin)";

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

class SshTunnel : public Tunnel {
 public:
  explicit SshTunnel(const std::string& address)
      : address_(address), destination_(Destination(address)), folder_(SocketsParent()) {}

  std::string socket_path() const override { return folder_ / "agent"; }

  bool Open(const WaitCheck& check) override {
    const std::scoped_lock lock(mutex_);
    if (login_ && !login_->Ended()) return false;
    try {
      LogIn();
      Install(check);
      Forward(StartAgent(check), check);
      return true;
    } catch (...) {
      login_.reset();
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

  void LogIn() {
    for (const std::string& stale : {socket_path(), control_path(), log_path()}) {
      unlink(stale.c_str());
    }
    Command command =
        Ssh({"-M", "-T", "-oControlPersist=no", "-oRemoteCommand=none", "-oClearAllForwardings=yes",
             "-oConnectTimeout=15", "-oServerAliveInterval=5"});
    command.emplace_back(kShell);
    login_.emplace(command, log_path());
  }

  void Install(const WaitCheck& check) {
    const std::vector<std::string> facts =
        absl::StrSplit(Ask(kProbe + std::string("\n"), kAnswer, "log in", check), ',');
    if (facts.size() != 4) Failed("tell what the machine is");
    const Bytes agent = OrThrow(
        MapFile(FindAgent(AgentArchitecture(address_, {facts[0], facts[1], facts[2], facts[3]}))));

    const std::string install =
        absl::StrFormat(kInstall, Sha256(agent.view()).substr(0, 16), agent.size());
    if (Ask(install + "\n", kAnswer, "copy the agent", check) == "send") {
      Ask(agent.view(), kAnswer, "copy the agent", check);
    }
  }

  Address StartAgent(const WaitCheck& check) {
    return ParseAddress(Ask(kStart + std::string("\n"), "listening on ", "start the agent", check));
  }

  // To a socket in a private folder, as any user of this machine could reach a port.
  void Forward(const Address& agent, const WaitCheck& check) {
    const std::string route = absl::StrFormat("%s:127.0.0.1:%d", socket_path(), agent.port);
    Subprocess request(Ssh({"-F", "/dev/null", "-O", "forward", "-L", route}), log_path());
    while (request.ReadLine(check)) {
    }
    if (!request.End()) Failed("open a tunnel");
  }

  // Returns the rest of the next line that starts with `answer`.
  std::string Ask(std::string_view question, std::string_view answer, const char* purpose,
                  const WaitCheck& check) {
    if (login_->Write(question, check)) {
      while (const std::optional<std::string> line = login_->ReadLine(check)) {
        if (line->starts_with(answer)) return line->substr(answer.size());
      }
    }
    Failed(purpose);
  }

  [[noreturn]] void Failed(const char* purpose) {
    constexpr size_t kMostQuoted = 1000;
    login_->End();
    const Bytes log = MapFile(log_path()).value_or(Bytes());
    std::string said(log.view().substr(log.size() - std::min(log.size(), kMostQuoted)));
    std::erase(said, '\r');
    absl::StripAsciiWhitespace(&said);
    throw Error(absl::StatusCode::kUnavailable,
                absl::StrFormat("%s: cannot %s; check that plain ssh works, and that the home "
                                "folder there has room and may hold programs%s",
                                address_, purpose, said.empty() ? "" : ". ssh said:\n" + said));
  }

  const std::string address_;
  const Command destination_;
  const TemporaryFolder folder_;
  std::mutex mutex_;
  // The ssh whose remote command is the shell, and then the agent.
  std::optional<Subprocess> login_;
};

}  // namespace

std::shared_ptr<Tunnel> MakeSshTunnel(const std::string& address) {
  return std::make_shared<SshTunnel>(address);
}

}  // namespace ferry
