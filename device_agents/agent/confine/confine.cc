#include "device_agents/agent/confine/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "common/file.h"
#include "common/system_file.h"
#include "device_agents/agent/confine/files.h"
#include "device_agents/agent/confine/system_calls.h"

namespace ferry {
namespace {

constexpr uid_t kNobody = 65534;

bool BecomeNobody() {
  const pid_t parent = getppid();
  const bool changed = setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0;
  // A change of user cancels this.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  return changed;
}

void DropCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> none{};
  syscall(SYS_capset, &header, none.data());
}

void Limit(__rlimit_resource_t resource, int64_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<uint64_t>(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

// What the process has mapped already: a few megabytes, or terabytes under a sanitizer.
int64_t DataBytes() {
  return SystemFile("/proc/self/status").NumberAfter("VmData:").value_or(0) * 1024;
}

bool CanRead(const std::string& path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  return (is_regular_file(status) || is_directory(status)) &&
         FileDescriptor(open(path.c_str(), O_RDONLY)).valid();
}

Needs NeedsOf(const std::string& kind, bool is_loaded) {
  if (kind == "cpu") return Needs::kNothing;
  return kind == "opencl" && !is_loaded ? Needs::kDriverAndCompiler : Needs::kDriver;
}

}  // namespace

std::vector<std::string> Confine(const std::string& kind, const Confinement& confinement) {
  if (!confinement.enabled) return {"do all that the agent can, as --no-confine is given"};
  std::vector<std::string> gaps;
  // With no terminal of its own, it cannot type into the agent's.
  setsid();
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  Limit(RLIMIT_CORE, 0);
  Limit(RLIMIT_DATA, DataBytes() + confinement.memory_bytes);
  if (RestrictFiles(kind, confinement.driver_paths)) {
    for (const std::string& secret : confinement.secrets) {
      if (CanRead(secret))
        gaps.push_back("read " + secret + " on a GPU; move it from among the drivers' files");
    }
  } else {
    gaps.emplace_back(
        "read its user's files, and on a GPU write them, as the system has no Landlock");
  }
  // A GPU's device files and its driver's cache belong to the agent's user.
  if (geteuid() == 0 && kind != "cpu") {
    gaps.emplace_back("act as root with no capabilities on a GPU; run the agent as another user");
  } else if (geteuid() == 0 && !BecomeNobody()) {
    gaps.emplace_back("act as root with no capabilities, as the system has no other user");
  }
  DropCapabilities();
  if (!RestrictSystemCalls(NeedsOf(kind, /*is_loaded=*/false)))
    gaps.emplace_back("use the network and start programs, as the system has no seccomp");
  return gaps;
}

void FinishConfining(const std::string& kind, const Confinement& confinement) {
  const Needs needs = NeedsOf(kind, /*is_loaded=*/true);
  if (confinement.enabled && needs != NeedsOf(kind, /*is_loaded=*/false))
    RestrictSystemCalls(needs);
}

}  // namespace ferry
