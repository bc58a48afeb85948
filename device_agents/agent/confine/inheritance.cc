#include "device_agents/agent/confine/inheritance.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/file.h"

namespace ferry {
namespace {

// Whole names, and then the starts of those that loaders and drivers read.
constexpr char kKeptVariables[] =
    "FERRY_CACHE_DIR= FERRY_SYSTEM_ROOT= FERRY_VULKAN_LIMITS= HOME= PATH= TMPDIR= "
    "AMD_ ANV_ CUDA_ DRI_ GALLIUM_ GPU_ HSA_ INTEL_ LD_ LIBGL_ LP_ MALI_ MESA_ NODEVICE_ NVIDIA_ "
    "OCL_ OPENCL_ PAN_ POCL_ RADV_ ROCR_ RUSTICL_ TU_ V3D_ VK_ XDG_ __GL_ __NV_";
// As in NVIDIA_API_KEY.
constexpr char kSignsOfSecrets[] = "AUTH CREDENTIAL KEY LICENSE PASS SECRET TOKEN";

bool IsKept(absl::string_view entry) {
  for (const auto sign : absl::StrSplit(kSignsOfSecrets, ' ')) {
    if (absl::StrContains(entry.substr(0, entry.find('=')), sign)) return false;
  }
  const std::vector<absl::string_view> starts = absl::StrSplit(kKeptVariables, ' ');
  return std::ranges::any_of(starts, [&](auto start) { return absl::StartsWith(entry, start); });
}

void WipeVariables() {
  char** kept = environ;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (IsKept(*entry)) {
      *kept++ = *entry;
    } else {
      explicit_bzero(*entry, std::strlen(*entry));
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

// Otherwise a module could read what is typed at a terminal, or overwrite a log. A socket cannot be
// opened again, and allows neither.
void OnlyAppendToStandardError() {
  const FileDescriptor again(open("/proc/self/fd/2", O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK));
  if (again.valid() && fcntl(again.get(), F_SETFL, O_APPEND) == 0) dup2(again.get(), STDERR_FILENO);
}

}  // namespace

void ForgetInheritance(int kept) {
  CloseDescriptors(kept);
  OnlyAppendToStandardError();
  WipeVariables();
}

}  // namespace ferry
