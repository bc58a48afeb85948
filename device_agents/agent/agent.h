// The device service of one machine.

#pragma once

#include <cstdint>

#include "device_agents/agent/session.h"
#include "device_agents/agent/spawner.h"
#include "rpc/blob_cache.h"
#include "rpc/listener.h"

namespace ferry {

class Agent : public Service {
 public:
  // Has workers list the devices. Throws Error.
  Agent(Spawner& spawner, BlobCache& cache, int64_t input_limit_bytes);

  proto::ListDevicesReply ListDevices() override;
  void Serve(ServerStream& stream) override;

  // Neither waits: Idle() says when the calls have ended.
  void Drain() { machine_.phase = Machine::Phase::kDraining; }
  void Stop() { machine_.phase = Machine::Phase::kStopping; }
  bool Idle() const { return machine_.exchanges_in_progress == 0; }

 private:
  const proto::ListDevicesReply found_;
  Machine machine_;
};

}  // namespace ferry
