// The agent's end of one session. It stands between the client and a worker process: it applies the
// limits, takes turns on the devices, and ends the worker when a call must stop.

#pragma once

#include <cstdint>
#include <vector>

#include "device_agents/agent/device_queue.h"
#include "device_agents/agent/spawner.h"
#include "proto/device.pb.h"
#include "rpc/blob_cache.h"
#include "rpc/daemon.h"
#include "rpc/listener.h"

namespace ferry {

// What every session of an agent uses.
struct Machine {
  Spawner& spawner;
  BlobCache& cache;
  const std::vector<proto::DeviceInfo> devices;
  // On the inputs of one call.
  const int64_t input_limit_bytes;

  DeviceQueue queue;
  Lifecycle lifecycle;
};

// Returns when the session has ended, and its worker with it.
void ServeSession(Machine& machine, ServerStream& stream);

}  // namespace ferry
