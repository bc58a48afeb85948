#include "device_agents/agent/agent.h"

#include <algorithm>
#include <memory>
#include <string>

#include "device_agents/agent/worker.h"
#include "device_agents/runtime/devices.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/worker.pb.h"
#include "rpc/daemon.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

// A GPU that is asleep takes some seconds to wake.
constexpr absl::Duration kListingTime = absl::Seconds(20);

// In a worker of its own, so that a driver which crashes or hangs costs only its kind.
proto::ListDevicesReply FindDevices(Spawner& spawner, const std::string& kind) {
  const absl::Duration deadline = MonotonicTime() + kListingTime;
  const std::unique_ptr<WorkerProcess> worker = spawner.Spawn([&] {
    if (MonotonicTime() > deadline) throw ChannelClosed();
  });
  proto::WorkerRequest request;
  request.set_list_devices(kind);
  proto::WorkerReply reply;
  try {
    worker->channel().Send(request);
    worker->channel().Receive(reply);
  } catch (const ChannelClosed&) {
    reply.mutable_devices()->add_notes(
        absl::StrFormat("%s: a driver %s while listing its devices; repair or remove it, and "
                        "restart the agent",
                        kind, MonotonicTime() > deadline ? "hung" : "crashed"));
  }
  return reply.devices();
}

proto::ListDevicesReply Offer(const std::string& name, Spawner& spawner) {
  proto::ListDevicesReply all;
  *all.mutable_versions() = OwnVersions();
  proto::AgentInfo& self = *all.add_agents();
  self.set_name(name);
  *self.mutable_versions() = OwnVersions();
  self.set_online(true);
  for (const std::string& kind : LocalKinds()) {
    const proto::ListDevicesReply found = FindDevices(spawner, kind);
    all.mutable_devices()->MergeFrom(found.devices());
    for (const std::string& note : found.notes()) {
      if (std::ranges::count(all.notes(), note) != 0) continue;
      all.add_notes(note);
      if (note.starts_with(kUnconfinedNote)) Log("warning: " + note);
    }
  }
  return all;
}

}  // namespace

Agent::Agent(const AgentFlags& flags, Spawner& spawner, BlobCache& cache)
    : found_(Offer(flags.name, spawner)),
      machine_{.spawner = spawner,
               .cache = cache,
               .devices = {found_.devices().begin(), found_.devices().end()},
               .input_limit_bytes = flags.input_limit_bytes,
               .queue = DeviceQueue(flags.name),
               .lifecycle = {.noun = "agent", .max_sessions = flags.max_sessions}} {}

proto::ListDevicesReply Agent::ListDevices(const proto::ListDevicesRequest& /*request*/) {
  proto::ListDevicesReply reply = found_;
  for (int index = 0; index < std::ssize(machine_.devices); ++index) {
    reply.mutable_devices(index)->set_busy(machine_.queue.Busy(index));
  }
  return reply;
}

void Agent::Serve(ServerStream& stream) { ServeSession(machine_, stream); }

}  // namespace ferry
