#include "device_agents/agent/confine/system_calls.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace ferry {
namespace {

// With the names that 32-bit systems have for them. One that a system lacks is passed over.
constexpr char kForAll[] =
    // Memory.
    "brk madvise memfd_create mmap mmap2 mprotect mremap munmap cacheflush "
    // Descriptors that it has.
    "close dup dup2 dup3 fstat fstat64 lseek _llseek poll ppoll ppoll_time64 pread64 read readv "
    "recv recvfrom recvmsg send sendmsg sendto write writev "
    // Looking at files.
    "access faccessat faccessat2 fstatat64 getcwd getdents64 lstat lstat64 newfstatat readlink "
    "readlinkat stat stat64 statx "
    // Threads, signals and time.
    "clock_getres clock_getres_time64 clock_gettime clock_gettime64 clock_nanosleep "
    "clock_nanosleep_time64 exit exit_group futex futex_time64 gettimeofday nanosleep "
    "restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn sched_getaffinity sched_yield "
    "set_robust_list set_tls sigaltstack sigreturn time "
    // Facts.
    "getcpu getegid getegid32 geteuid geteuid32 getgid getgid32 getpid getppid getrandom getrlimit "
    "getrusage gettid getuid getuid32 sysinfo times ugetrlimit uname";

constexpr char kForDrivers[] =
    "ioctl open openat fcntl fcntl64 flock fallocate fadvise64 fdatasync fsync ftruncate "
    "ftruncate64 fstatfs fstatfs64 statfs statfs64 pwrite64 link linkat mkdir mkdirat rename "
    "renameat renameat2 rmdir unlink unlinkat umask utimensat utimensat_time64 "
    "epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 pipe pipe2 pselect6 pselect6_time64 "
    "select timerfd_create timerfd_settime timerfd_settime64 "
    "get_mempolicy mbind membarrier mincore mlock msync munlock set_mempolicy kcmp "
    "getpriority getresgid getresuid sched_get_priority_max sched_get_priority_min sched_getparam "
    "sched_getscheduler "
    // NVIDIA's driver listens on a local socket. Nothing can connect to another.
    "bind getsockname getsockopt listen setsockopt shutdown";

// `seccomp` is for the filter that takes these away again.
constexpr char kForCompilers[] =
    "arch_prctl chmod clone execve fchmod fchmodat fork seccomp set_tid_address vfork wait4 waitid";

scmp_arg_cmp Is(unsigned argument, uint64_t value) { return {argument, SCMP_CMP_EQ, value, 0}; }
scmp_arg_cmp HasBits(unsigned argument, uint64_t mask, uint64_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, bits};
}

class Filter {
 public:
  explicit Filter(uint32_t otherwise) : context_(seccomp_init(otherwise), seccomp_release) {}

  void Add(uint32_t action, const char* names, const std::vector<scmp_arg_cmp>& conditions = {}) {
    for (const auto name : absl::StrSplit(names, ' ')) {
      const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
      if (call >= 0)
        seccomp_rule_add_array(context_.get(), action, call, conditions.size(), conditions.data());
    }
  }
  void Allow(const char* names, const std::vector<scmp_arg_cmp>& conditions = {}) {
    Add(SCMP_ACT_ALLOW, names, conditions);
  }

  bool Load() {
    return context_ && seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_TSYNC, 1) == 0 &&
           seccomp_load(context_.get()) == 0;
  }

 private:
  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> context_;
};

// Uses of the calls that drivers may otherwise make.
bool ForbidMisuses() {
  Filter filter(SCMP_ACT_ALLOW);
  const auto forbid = [&](const char* names, const scmp_arg_cmp& condition) {
    filter.Add(SCMP_ACT_ERRNO(EPERM), names, {condition});
  };
  // Before its third version, Landlock lets this empty a file that may only be read.
  forbid("open", HasBits(1, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC));
  forbid("openat", HasBits(2, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC));
  // These have the system signal another process.
  for (const int command : {F_SETOWN, F_SETOWN_EX})
    forbid("fcntl fcntl64", HasBits(1, UINT32_MAX, command));
  for (const int command : {FIOSETOWN, SIOCSPGRP}) forbid("ioctl", HasBits(1, UINT32_MAX, command));
  return filter.Load();
}

}  // namespace

bool RestrictSystemCalls(Needs needs) {
  Filter filter(SCMP_ACT_ERRNO(EPERM));
  filter.Allow(kForAll);
  // A filter cannot read clone3's flags, and on this error the C library uses clone.
  filter.Add(SCMP_ACT_ERRNO(ENOSYS), "clone3");
  filter.Allow("clone", {HasBits(0, CLONE_THREAD, CLONE_THREAD)});
  filter.Allow("kill tgkill", {Is(0, getpid())});
  filter.Allow("sched_setaffinity", {Is(0, 0)});
  filter.Allow("prlimit64", {Is(0, 0), Is(2, 0)});
  for (const int option : {PR_SET_NAME, PR_GET_NAME, PR_SET_NO_NEW_PRIVS})
    filter.Allow("prctl", {Is(0, option)});
  if (needs == Needs::kNothing) {
    constexpr int kChanges = O_ACCMODE | O_CREAT | O_TRUNC;
    filter.Allow("open", {HasBits(1, kChanges, O_RDONLY)});
    filter.Allow("openat", {HasBits(2, kChanges, O_RDONLY)});
    for (const int command : {F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL})
      filter.Allow("fcntl fcntl64", {Is(1, command)});
    return filter.Load();
  }
  filter.Allow(kForDrivers);
  // Not datagrams, which need no connection.
  constexpr int kTypeBits = 0xf;
  for (const int type : {SOCK_STREAM, SOCK_SEQPACKET})
    filter.Allow("socket socketpair", {Is(0, AF_UNIX), HasBits(1, kTypeBits, type)});
  if (needs == Needs::kDriverAndCompiler) filter.Allow(kForCompilers);
  return ForbidMisuses() && filter.Load();
}

}  // namespace ferry
