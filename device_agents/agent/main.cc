// ferry-agent: serves this machine's devices until a signal ends it, or runs one module.

#include <unistd.h>

#include <csignal>
#include <iostream>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "common/exit_status.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/agent/agent.h"
#include "device_agents/agent/data_folder.h"
#include "device_agents/agent/flags.h"
#include "device_agents/agent/hub_finder.h"
#include "device_agents/agent/membership.h"
#include "device_agents/agent/run_module.h"
#include "device_agents/agent/spawner.h"
#include "device_agents/agent/worker.h"
#include "rpc/blob_cache.h"
#include "rpc/daemon.h"
#include "rpc/listener.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

// So that an agent started over ssh ends with the connection, whatever ends that.
void StopWithStdin() {
  std::thread([] {
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;) {
    }
    kill(getpid(), SIGTERM);
  }).detach();
}

// Returns once the agent has drained.
void AwaitEnd(Agent& agent, const Spawner& spawner, const sigset_t& signals) {
  int signal = 0;
  while (sigwait(&signals, &signal) != 0 || signal == SIGCHLD) {
    if (!spawner.Alive()) {
      throw Error(absl::StatusCode::kAborted,
                  "the process that starts workers was killed; start the agent again");
    }
  }
  Drain(agent.lifecycle(), signals);
}

void ServeOnPort(const AgentFlags& flags, Spawner& spawner, const sigset_t& signals) {
  std::optional<ServerTls> tls;
  if (!flags.tls.empty()) tls.emplace(flags.tls);
  TokenFile tokens(flags.data_dir, flags.name);
  // Through a tunnel, ssh has decided who may call.
  Access access = flags.tunnelled ? Access(flags.max_rate)
                                  : Access(tokens, ReadToken(flags.token_file), flags.max_rate);
  const bool guarded = tls && !access.is_open();
  const ListenAddress address =
      OrThrow(ListenAddress::Check(flags.listen, guarded || flags.insecure));
  if (flags.tunnelled) StopWithStdin();

  BlobCache cache(flags.cache_dir, flags.cache_bytes);
  Agent agent(flags, spawner, cache);
  const std::unique_ptr<Listener> listener = OrThrow(
      Listen(address, agent, access, {.tls = tls ? &*tls : nullptr, .tunnelled = flags.tunnelled}));
  if (!guarded && !IsLoopback(address.numeric())) {
    Log("warning: whoever can reach this port, or watch its traffic, can run any code here");
  }
  Announce("listening on " + ToString(listener->address()));
  AwaitEnd(agent, spawner, signals);
}

void ServeHubs(const AgentFlags& flags, Spawner& spawner, const sigset_t& signals) {
  const auto credentials = [&] {
    return Credentials{ReadToken(flags.token_file), flags.tls, flags.insecure};
  };
  const std::string key = AgentKey(flags.data_dir, flags.name);
  BlobCache cache(flags.cache_dir, flags.cache_bytes);
  Agent agent(flags, spawner, cache);

  std::mutex mutex;
  absl::Status refusal;
  const auto on_refusal = [&](const absl::Status& status) {
    const std::scoped_lock lock(mutex);
    if (refusal.ok()) kill(getpid(), SIGTERM);
    refusal.Update(status);
  };
  const auto has_joined = std::make_shared<std::atomic<bool>>();
  const auto options_for = [&](const std::string& address) {
    if (flags.tls.empty() && !IsThisMachine(address)) {
      Log("warning: with no --tls-ca, whoever can pose as " + address + " can run any code here");
    }
    return Membership::Options{address, flags.name, key, credentials, on_refusal, "", has_joined};
  };
  std::list<Membership> memberships;
  std::list<HubFinder> finders;
  const absl::Cleanup stop = [&] { agent.lifecycle().phase = Lifecycle::Phase::kStopped; };
  for (const std::string& address : flags.join)
    memberships.emplace_back(agent, options_for(address));
  for (const std::string& name : flags.join_all) finders.emplace_back(agent, options_for(name));
  AwaitEnd(agent, spawner, signals);
  const std::scoped_lock lock(mutex);
  OrThrow(refusal);
}

void Serve(const AgentFlags& flags) {
  const sigset_t signals = BecomeDaemon();
  Spawner spawner([&](FileDescriptor socket) { WorkerMain(std::move(socket), flags); });
  flags.listen.empty() ? ServeHubs(flags, spawner, signals) : ServeOnPort(flags, spawner, signals);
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
