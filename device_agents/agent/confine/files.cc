#include "device_agents/agent/confine/files.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <span>

#include "absl/strings/str_split.h"
#include "common/cache_root.h"
#include "common/environment.h"
#include "common/file.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

// What later versions of Landlock add, which older headers lack.
constexpr uint64_t kTruncate = 1 << 14;
constexpr uint64_t kScopeSocketsAndSignals = 3;
struct RulesetAttributes {
  uint64_t files, network, scoped;
};

constexpr uint64_t kRead =
    LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE;
constexpr uint64_t kReadAndWrite = kRead | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;
constexpr uint64_t kOwn = kReadAndWrite | LANDLOCK_ACCESS_FS_MAKE_REG |
                          LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                          LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REFER;

// Each of these lists is of patterns.
constexpr char kDriverFiles[] =
    "/bin /lib* /usr /opt /nix/store /system /vendor /etc/OpenCL /etc/vulkan /etc/glvnd "
    "/etc/nvidia* /etc/amd /etc/drirc /etc/ld.so.cache /etc/localtime /etc/os-release /dev/urandom";
constexpr char kDevices[] =
    "/dev/null /dev/dri /dev/dma_heap /dev/dxg /dev/galcore /dev/host1x* /dev/kfd /dev/kgsl* "
    "/dev/mali* /dev/nvgpu /dev/nvhost* /dev/nvidia* /dev/nvmap /dev/nvsciipc";
// These hold lists of folders, or of files that lie beside a driver.
constexpr char kDriverVariables[] =
    "LD_LIBRARY_PATH VK_ICD_FILENAMES VK_DRIVER_FILES VK_ADD_DRIVER_FILES VK_LAYER_PATH "
    "VK_ADD_LAYER_PATH OCL_ICD_VENDORS OCL_ICD_FILENAMES";

class Ruleset {
 public:
  Ruleset() {
    const int64_t version =
        syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1) return;
    // Versions 2 and 3 each add the next bit.
    handled_ = (LANDLOCK_ACCESS_FS_REFER << (std::min<int64_t>(version, 3) - 1)) - 1;
    const RulesetAttributes attributes{.files = handled_,
                                       .scoped = version >= 6 ? kScopeSocketsAndSignals : 0};
    rules_ = FileDescriptor(
        static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0)));
  }

  // With all that lies beneath it.
  void Allow(const fs::path& path, uint64_t access) const {
    const FileDescriptor file(open(path.c_str(), O_PATH | O_CLOEXEC));
    struct stat status{};
    if (!rules_.valid() || fstat(file.get(), &status) != 0) return;
    if (!S_ISDIR(status.st_mode)) access &= kReadAndWrite & ~LANDLOCK_ACCESS_FS_READ_DIR;
    const landlock_path_beneath_attr rule{.allowed_access = access & handled_,
                                          .parent_fd = file.get()};
    syscall(SYS_landlock_add_rule, rules_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  }

  void AllowMatches(const char* patterns, uint64_t access) const {
    for (const auto pattern : absl::StrSplit(patterns, ' ')) {
      glob_t found{};
      if (glob(std::string(pattern).c_str(), GLOB_NOSORT, nullptr, &found) != 0) continue;
      for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) Allow(path, access);
      globfree(&found);
    }
  }

  bool Enforce() const {
    return rules_.valid() && syscall(SYS_landlock_restrict_self, rules_.get(), 0) == 0;
  }

 private:
  uint64_t handled_ = 0;
  FileDescriptor rules_;
};

// A made-up /sys and /proc, which stay in reach of a user who cannot walk to them.
void AllowSystemRoot(const Ruleset& rules) {
  const std::string root = Environment("FERRY_SYSTEM_ROOT");
  if (root.empty()) return;
  for (const char* part : {"/sys", "/proc"}) rules.Allow(root + part, kRead);
  const int held = open(root.c_str(), O_PATH | O_CLOEXEC);
  if (held >= 0) setenv("FERRY_SYSTEM_ROOT", ("/proc/self/fd/" + std::to_string(held)).c_str(), 1);
}

// For an agent with no home. Empty if someone else has taken the name.
fs::path OwnTemporaryFolder() {
  const fs::path folder = "/tmp/ferry-" + std::to_string(geteuid());
  mkdir(folder.c_str(), 0700);
  struct stat status{};
  const bool is_own =
      lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
  return is_own ? folder : fs::path();
}

void AllowCache(const Ruleset& rules, const std::string& kind) {
  const auto allow = [&](const fs::path& folder) {
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    rules.Allow(folder, kOwn);
  };
  allow(Environment("POCL_CACHE_DIR"));
  const fs::path root = CacheRoot().empty() ? OwnTemporaryFolder() : fs::absolute(CacheRoot());
  if (root.empty()) return;
  const fs::path drivers = root / (kind + "-driver");
  allow(root / kind);
  allow(drivers);
  setenv("FERRY_CACHE_DIR", root.c_str(), 1);
  for (const char* variable : {"XDG_CACHE_HOME", "TMPDIR", "CUDA_CACHE_PATH"})
    setenv(variable, drivers.c_str(), 1);
}

void AllowDriver(const Ruleset& rules) {
  rules.AllowMatches(kDriverFiles, kRead);
  rules.AllowMatches(kDevices, kReadAndWrite);
  for (const char* folder : {"/.local/share/vulkan", "/.config/vulkan"})
    rules.Allow(Environment("HOME") + folder, kRead);
  for (const auto variable : absl::StrSplit(kDriverVariables, ' ')) {
    const std::string list = Environment(std::string(variable).c_str());
    for (const auto part : absl::StrSplit(list, ':', absl::SkipEmpty())) {
      const fs::path path = std::string(part);
      std::error_code ignored;
      rules.Allow(fs::is_regular_file(path, ignored) ? path.parent_path() : path, kRead);
    }
  }
}

}  // namespace

bool RestrictFiles(const std::string& kind, const std::vector<std::string>& driver_paths) {
  const Ruleset rules;
  // For the cores, the free memory and the sensors. Landlock also hides what /proc has of other
  // processes' memory, variables and files.
  rules.AllowMatches("/proc /sys", kRead);
  AllowSystemRoot(rules);
  if (kind != "cpu") {
    AllowDriver(rules);
    AllowCache(rules, kind);
    for (const std::string& path : driver_paths) rules.Allow(path, kRead);
  }
  return rules.Enforce();
}

}  // namespace ferry
