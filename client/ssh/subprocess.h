// A child process that is spoken to through its standard input and output.

#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "common/file.h"
#include "rpc/protocol.h"

namespace ferry {

// Each wait calls its `check`, which may throw.
class Subprocess {
 public:
  // Its standard error goes to the file `log`. It can use the terminal, but Ctrl-C there is for
  // this process alone to act on. Throws Error if it cannot be started.
  Subprocess(const std::vector<std::string>& command, const std::string& log);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess() { End(); }

  // False if it no longer reads.
  bool Write(std::string_view bytes, const WaitCheck& check);
  // With no newline. Nothing once its output has ended.
  std::optional<std::string> ReadLine(const WaitCheck& check);

  // Does not block.
  bool Ended();
  // Ends its input, and waits until it exits. Returns whether its status was 0.
  bool Finish(const WaitCheck& check);
  // Ends its input and, if it has not exited after `grace`, the process.
  void End(absl::Duration grace = absl::Seconds(2));

 private:
  void Await(int16_t event, const WaitCheck& check) const;

  FileDescriptor socket_;
  pid_t pid_ = 0;
  std::optional<int> wait_status_;
};

}  // namespace ferry
