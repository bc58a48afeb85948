#include "client/ssh/agent_file.h"

#include <unistd.h>

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/cpu_identity.h"
#include "common/environment.h"
#include "common/status.h"

namespace ferry {
namespace {

// cmake/device/check_binary.sh holds the agents to this.
constexpr std::pair kOldestGlibc = {2, 34};

template <typename... Args>
[[noreturn]] void Unfit(const absl::FormatSpec<Args...>& format, const Args&... args) {
  throw Error(absl::StatusCode::kFailedPrecondition, absl::StrFormat(format, args...));
}

// A system with no getconf may still have glibc, so only a known version is refused.
void CheckLibc(const std::string& board, const std::string& libc) {
  const std::vector<std::string> words = absl::StrSplit(libc, absl::ByAnyChar(" ."));
  std::pair<int, int> version;
  const bool old = words.size() >= 3 && absl::SimpleAtoi(words[1], &version.first) &&
                   absl::SimpleAtoi(words[2], &version.second) && version < kOldestGlibc;
  if (!old && libc != "musl") return;
  Unfit("%s has %s, but the agent needs glibc %d.%d or later; upgrade its system", board, libc,
        kOldestGlibc.first, kOldestGlibc.second);
}

// This machine's ordinary agent, which runs wherever the same libraries are installed.
std::string InstalledAgent() {
  std::error_code unknown;
  const std::string own_folder =
      std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  const std::string folders = own_folder + ":" + Environment("PATH");
  for (const absl::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::string path = std::string(folder) + "/ferry-agent";
    if (access(path.c_str(), R_OK | X_OK) == 0) return path;
  }
  return "";
}

}  // namespace

std::string AgentArchitecture(const std::string& board, const BoardFacts& facts) {
  const bool narrow = facts.long_bits == "32";
  std::string architecture;
  if (facts.machine == "x86_64" && !narrow) architecture = "x86-64";
  if (facts.machine == "aarch64") architecture = narrow ? "armv7" : "aarch64";
  if (facts.machine == "armv7l" || facts.machine == "armv8l") architecture = "armv7";
  if (facts.system != "Linux" || architecture.empty()) {
    Unfit("%s runs %s%s on %s, but there are agents only for Linux on aarch64, armv7 and x86-64%s",
          board, narrow ? "32-bit " : "", facts.system, facts.machine,
          facts.machine == "riscv64" ? "; use the embedded runtime there" : "");
  }
  CheckLibc(board, facts.libc);
  return architecture;
}

std::string FindAgent(const std::string& architecture) {
  const std::string chosen = Environment("FERRY_AGENTS");
  std::string path = (chosen.empty() ? FERRY_DIST : chosen) + "/" + architecture + "/ferry-agent";
  if (access(path.c_str(), R_OK) == 0) return path;
  if (chosen.empty() && architecture == IdentifyCpu().architecture) {
    if (std::string installed = InstalledAgent(); !installed.empty()) return installed;
  }
  throw Error(absl::StatusCode::kNotFound,
              absl::StrFormat("there is no agent at %s; build it with `make agent ARCH=%s`, or set "
                              "FERRY_AGENTS to a folder that holds %s/ferry-agent",
                              path, architecture, architecture));
}

}  // namespace ferry
