// The program's two streams: results on standard output; progress, warnings and errors on standard
// error, with bars and colour only on a terminal.

#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace ferry::cli {

// Safe to use from several threads.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { EndProgress(); }

  bool is_terminal() const { return terminal_; }

  // `text` must be printable. Throws Error if it cannot be written.
  void Result(std::string_view text);

  void Note(std::string_view message);
  void Warning(std::string_view message);
  void Failure(const absl::Status& status);

  // Shows how work is going, if it lasts: a line that a terminal redraws, or else a line now and
  // then. With a `total`, a terminal shows a bar as well.
  void Progress(std::string_view text, int64_t done = 0, int64_t total = 0);
  // Whether Progress() would show anything now.
  bool ProgressIsDue() const;

 private:
  void Say(std::string_view label, std::string_view colour, std::string_view message);
  // Needs the mutex.
  void EndProgress();

  bool terminal_;
  bool colour_;
  mutable std::mutex mutex_;
  bool progress_is_drawn_ = false;
  absl::Time next_progress_;
};

}  // namespace ferry::cli
