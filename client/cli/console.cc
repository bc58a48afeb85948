#include "client/cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/environment.h"
#include "common/file.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {
namespace {

constexpr absl::Duration kTerminalInterval = absl::Milliseconds(80);
constexpr absl::Duration kLogInterval = absl::Seconds(2);
constexpr int kBarWidth = 20;
constexpr const char* kClearLine = "\r\x1b[K";

// Cuts `text` so that it does not wrap, since only a single line can be redrawn.
std::string_view FitToLine(std::string_view text) {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return FirstCharacters(text, (known ? size.ws_col : 80) - 1);
}

}  // namespace

Console::Console()
    : terminal_(isatty(STDERR_FILENO) != 0 && Environment("TERM") != "dumb"),
      colour_(terminal_ && Environment("NO_COLOR").empty()),
      next_progress_(absl::Now() + (terminal_ ? kTerminalInterval : kLogInterval)) {}

void Console::Result(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  EndProgress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    OrThrow(SystemError(errno, "cannot write to standard output"));
  }
}

void Console::Note(std::string_view message) { Say("note", "1;36", message); }

void Console::Warning(std::string_view message) { Say("warning", "1;33", message); }

void Console::Failure(const absl::Status& status) {
  Say("error", "1;31", std::string(status.message()));
}

void Console::Progress(std::string_view text, int64_t done, int64_t total) {
  const std::scoped_lock lock(mutex_);
  if (absl::Now() < next_progress_) return;
  next_progress_ = absl::Now() + (terminal_ ? kTerminalInterval : kLogInterval);
  std::string line = Printable(text);
  if (!terminal_) {
    absl::FPrintF(stderr, "%s\n", line);
    return;
  }
  if (total > 0) {
    const int64_t filled = std::clamp<int64_t>(kBarWidth * done / total, 0, kBarWidth);
    line = absl::StrFormat("[%-*s] %s", kBarWidth, std::string(filled, '='), line);
  }
  absl::FPrintF(stderr, "%s%s", kClearLine, FitToLine(line));
  progress_is_drawn_ = true;
}

bool Console::ProgressIsDue() const {
  const std::scoped_lock lock(mutex_);
  return absl::Now() >= next_progress_;
}

void Console::Say(std::string_view label, std::string_view colour, std::string_view message) {
  const std::scoped_lock lock(mutex_);
  EndProgress();
  std::string text = colour_ ? absl::StrFormat("\x1b[%sm%s:\x1b[0m ", colour, label)
                             : absl::StrFormat("%s: ", label);
  for (const absl::string_view line : absl::StrSplit(std::string(message), '\n')) {
    text += Printable({line.data(), line.size()}) + "\n";
  }
  absl::FPrintF(stderr, "%s", text);
}

void Console::EndProgress() {
  if (progress_is_drawn_) std::fputs(kClearLine, stderr);
  progress_is_drawn_ = false;
}

}  // namespace ferry::cli
