#include "device_agents/agent/agent.h"

#include <memory>
#include <vector>

#include "proto/worker.pb.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

std::vector<proto::DeviceInfo> FindDevices(Spawner& spawner) {
  const std::unique_ptr<WorkerProcess> worker = spawner.Spawn(/*check=*/nullptr);
  proto::WorkerRequest request;
  request.mutable_list_devices();
  worker->channel().Send(request);
  proto::WorkerReply reply;
  worker->channel().Receive(reply);
  return {reply.devices().devices().begin(), reply.devices().devices().end()};
}

}  // namespace

Agent::Agent(Spawner& spawner, BlobCache& cache, int64_t input_limit_bytes)
    : machine_{.spawner = spawner,
               .cache = cache,
               .devices = FindDevices(spawner),
               .input_limit_bytes = input_limit_bytes} {}

proto::ListDevicesReply Agent::ListDevices() {
  proto::ListDevicesReply reply;
  *reply.mutable_versions() = OwnVersions();
  for (int index = 0; index < std::ssize(machine_.devices); ++index) {
    proto::DeviceInfo& device = *reply.add_devices();
    device = machine_.devices[index];
    device.set_busy(machine_.queue.Busy(index));
  }
  return reply;
}

void Agent::Serve(ServerStream& stream) { ServeSession(machine_, stream); }

}  // namespace ferry
