#include "client/cli/interrupt.h"

#include <atomic>
#include <csignal>

namespace ferry::cli {
namespace {

// A signal handler can speak only through a global.
std::atomic<int> caught_signal = 0;

}  // namespace

void CatchInterrupts() {
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action = {};
    // A shell starts a background job with SIGINT ignored, and means it.
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) continue;
    action.sa_handler = [](int number) { caught_signal = number; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(signal, &action, nullptr);
  }
}

bool Interrupted() { return caught_signal != 0; }

void ExitIfInterrupted() {
  if (Interrupted()) std::raise(caught_signal);
}

}  // namespace ferry::cli
