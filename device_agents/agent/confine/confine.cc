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
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string_view>

#include "absl/strings/numbers.h"
#include "device_agents/agent/confine/files.h"
#include "device_agents/agent/confine/system_calls.h"

namespace ferry {
namespace {

constexpr uid_t kNobody = 65534;

// Whole names, and then the starts of those that loaders and drivers read.
constexpr auto kKeptVariables = std::to_array<std::string_view>({"FERRY_CACHE_DIR=",
                                                                 "FERRY_SYSTEM_ROOT=",
                                                                 "FERRY_VULKAN_LIMITS=",
                                                                 "HOME=",
                                                                 "PATH=",
                                                                 "TMPDIR=",
                                                                 "AMD_",
                                                                 "ANV_",
                                                                 "CUDA_",
                                                                 "DRI_",
                                                                 "GALLIUM_",
                                                                 "GPU_",
                                                                 "HSA_",
                                                                 "INTEL_",
                                                                 "LD_",
                                                                 "LIBGL_",
                                                                 "LP_",
                                                                 "MALI_",
                                                                 "MESA_",
                                                                 "NODEVICE_",
                                                                 "NVIDIA_",
                                                                 "OCL_",
                                                                 "OPENCL_",
                                                                 "PAN_",
                                                                 "POCL_",
                                                                 "RADV_",
                                                                 "ROCR_",
                                                                 "RUSTICL_",
                                                                 "TU_",
                                                                 "V3D_",
                                                                 "VK_",
                                                                 "XDG_",
                                                                 "__GL_",
                                                                 "__NV_"});

void WipeVariables() {
  char** kept = environ;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::any_of(kKeptVariables, [&](auto start) { return text.starts_with(start); })) {
      *kept++ = *entry;
    } else {
      explicit_bzero(*entry, text.size());
    }
  }
  *kept = nullptr;
}

void CloseDescriptors(int kept) {
  std::vector<int> found;
  std::error_code error;
  for (std::filesystem::directory_iterator at("/proc/self/fd", error), end; at != end;
       at.increment(error)) {
    if (int fd = 0; absl::SimpleAtoi(at->path().filename().string(), &fd)) found.push_back(fd);
  }
  for (int fd = 0; error && fd < std::min(getdtablesize(), 1 << 16); ++fd) found.push_back(fd);
  for (const int fd : found) {
    if (fd != kept && fd != STDERR_FILENO) close(fd);
  }
  // Standard input and output, which are now the lowest that are free.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) {
    if (fd != kept) open("/dev/null", O_RDWR);
  }
}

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

Needs NeedsOf(const std::string& kind, bool is_loaded) {
  if (kind == "cpu") return Needs::kNothing;
  return kind == "opencl" && !is_loaded ? Needs::kDriverAndCompiler : Needs::kDriver;
}

}  // namespace

void ForgetInheritance(int kept) {
  CloseDescriptors(kept);
  WipeVariables();
}

std::vector<std::string> Confine(const std::string& kind, const Confinement& confinement) {
  if (!confinement.enabled) return {"do all that the agent can, as --no-confine is given"};
  std::vector<std::string> gaps;
  // With no terminal of its own, it cannot type into the agent's.
  setsid();
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  Limit(RLIMIT_CORE, 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // These map terabytes.
  Limit(RLIMIT_DATA, confinement.memory_bytes);
#endif
  if (!RestrictFiles(kind, confinement.driver_paths))
    gaps.emplace_back("read its user's files, as the system has no Landlock");
  // A GPU's device files and its driver's cache belong to the agent's user.
  if (kind == "cpu" && geteuid() == 0 && !BecomeNobody())
    gaps.emplace_back("act as root with no capabilities, as the system has no other user");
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
