// What ferry-agent and ferry-server do alike as processes: signals, draining and logging.

#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/time/time.h"

namespace ferry {

// Whether a daemon takes calls, and how many it is answering.
struct Lifecycle {
  enum class Phase : uint8_t {
    kServing,
    // Calls that have started go on; the others are refused.
    kDraining,
    // Those that are left are ended, and say so.
    kStopping,
    kStopped,
  };

  // Counts as an exchange in progress while it lives. Make it before reading the phase, so that a
  // drain either sees it or refuses it.
  std::shared_ptr<void> BeginExchange() {
    ++exchanges_in_progress;
    return {nullptr, [this](void*) { --exchanges_in_progress; }};
  }

  // "agent" or "hub", for messages.
  const char* noun;
  int max_sessions = 0;
  std::atomic<int> sessions = 0;
  std::atomic<Phase> phase = Phase::kServing;
  std::atomic<int> exchanges_in_progress = 0;
};

// Call it first, before any thread starts. It blocks SIGTERM, SIGINT and SIGCHLD, which it
// returns for the main thread to wait on. Child processes keep them blocked, so a signal to the
// whole process group, such as a terminal's, drains too.
sigset_t BecomeDaemon();

// Refuses new calls, lets running ones finish within a grace period, and stops the rest. SIGTERM or
// SIGINT cuts the period short.
void Drain(Lifecycle& lifecycle, const sigset_t& signals);

// One line, made printable: to standard error, or flushed to standard output. Safe to call from
// several threads.
void Log(const std::string& line);
void Announce(const std::string& line);

// False, and early, if `stop` is requested.
bool Sleep(absl::Duration time, const std::stop_token& stop);

// Reads a flag's "4096", "500M" or "8G". Throws Error.
int64_t ParseByteSize(const char* flag, const std::string& text);

}  // namespace ferry
