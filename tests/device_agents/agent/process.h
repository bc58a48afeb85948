// Child processes of a test, and what /proc shows of them.

#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/file.h"

namespace ferry {

// Killed when this is destroyed, or when the thread that started it ends.
class Process {
 public:
  explicit Process(std::vector<std::string> arguments);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;

  // From its standard output and standard error together. A line comes without its newline.
  std::string ReadLine() { return Read('\n'); }
  std::string ReadToEnd() { return Read('\0'); }

  // Its exit status, or minus the signal that ended it.
  int Wait();

 private:
  std::string Read(char end);

  pid_t pid_ = 0;
  FileDescriptor output_;
  std::optional<int> status_;
};

// Zombies included.
std::vector<pid_t> ChildrenOf(pid_t parent);
// False for a zombie.
bool IsRunning(pid_t pid);
int CountDescriptors(pid_t pid);

// Whether `condition` becomes true within `limit`.
bool Eventually(const std::function<bool()>& condition, absl::Duration limit = absl::Seconds(15));

}  // namespace ferry
