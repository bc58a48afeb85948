// ferry-agent: serves this machine's devices until a signal ends it, or runs one module.

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <memory>
#include <thread>
#include <utility>
#include <variant>

#include "common/exit_status.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/agent/agent.h"
#include "device_agents/agent/flags.h"
#include "device_agents/agent/run_module.h"
#include "device_agents/agent/spawner.h"
#include "device_agents/agent/worker.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/blob_cache.h"
#include "rpc/listener.h"

namespace ferry {
namespace {

// For running calls to finish in, after a signal. Short of the 30 s that Kubernetes allows.
constexpr absl::Duration kDrainTime = absl::Seconds(10);
// For the calls that were then stopped to tell their clients.
constexpr absl::Duration kStopTime = absl::Seconds(1);

// They are taken with sigwait() by the main thread. The helper and the workers keep them blocked,
// so that a signal to the whole process group, such as a terminal's, drains too.
sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGCHLD}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on the size of files must fail one upload, not the agent.
  std::signal(SIGXFSZ, SIG_IGN);
  return signals;
}

// A session takes three descriptors, and the usual soft limit is 1024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Returns early on another signal.
void AwaitIdle(const Agent& agent, absl::Duration limit, const sigset_t& signals) {
  const timespec interval = absl::ToTimespec(kCheckInterval);
  const absl::Duration end = MonotonicTime() + limit;
  while (!agent.Idle() && MonotonicTime() < end) {
    const int signal = sigtimedwait(&signals, nullptr, &interval);
    if (signal == SIGTERM || signal == SIGINT) return;
  }
}

// So that an agent started over ssh ends with the connection, whatever ends that.
void StopWithStdin() {
  std::thread([] {
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;) {
    }
    kill(getpid(), SIGTERM);
  }).detach();
}

void Serve(const AgentFlags& flags) {
  const ListenAddress address = OrThrow(ListenAddress::Check(flags.listen, flags.insecure));
  const sigset_t signals = BlockSignals();
  RaiseDescriptorLimit();
  Spawner spawner([&](FileDescriptor socket) { WorkerMain(std::move(socket), flags); });
  if (flags.tunnelled) StopWithStdin();
  BlobCache cache(flags.cache_dir, flags.cache_bytes);
  Agent agent(spawner, cache, flags.input_limit_bytes);
  const std::unique_ptr<Listener> listener = OrThrow(Listen(address, agent, flags.tunnelled));
  if (!IsLoopback(address.numeric())) {
    std::cerr << "warning: whoever can reach this port can run any code on this machine\n";
  }
  std::cout << "listening on " << ToString(listener->address()) << '\n' << std::flush;

  int signal = 0;
  while (sigwait(&signals, &signal) != 0 || signal == SIGCHLD) {
    if (!spawner.Alive()) {
      throw Error(absl::StatusCode::kAborted,
                  "the process that starts workers was killed; start the agent again");
    }
  }
  agent.Drain();
  AwaitIdle(agent, kDrainTime, signals);
  agent.Stop();
  AwaitIdle(agent, kStopTime, signals);
}

}  // namespace
}  // namespace ferry

int main(int argc, char** argv) {
  const auto flags = ferry::ParseFlags(argc, argv);
  if (const int* exit_status = std::get_if<int>(&flags)) return *exit_status;
  const absl::Status status = ferry::Catch([&] {
    const auto* run = std::get_if<ferry::RunFlags>(&flags);
    run != nullptr ? ferry::RunModule(*run) : ferry::Serve(std::get<ferry::AgentFlags>(flags));
  });
  if (!status.ok())
    std::cerr << "error: " << ferry::Printable(std::string(status.message())) << '\n';
  return ferry::ExitStatus(status);
}
