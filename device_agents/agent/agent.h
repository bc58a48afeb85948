// The device service of one machine.

#pragma once

#include <string>

#include "device_agents/agent/flags.h"
#include "device_agents/agent/session.h"
#include "device_agents/agent/spawner.h"
#include "rpc/blob_cache.h"
#include "rpc/listener.h"

namespace ferry {

class Agent : public Service {
 public:
  // Has workers list the devices. Throws Error.
  Agent(const AgentFlags& flags, Spawner& spawner, BlobCache& cache);

  proto::ListDevicesReply ListDevices(const proto::ListDevicesRequest& request) override;
  void Serve(ServerStream& stream) override;
  proto::JobList ListJobs() override { return machine_.queue.Jobs(); }
  void CancelJob(const proto::Job& job, const std::string& user) override {
    machine_.queue.Cancel(job.id(), user);
  }

  DeviceQueue& queue() { return machine_.queue; }
  Lifecycle& lifecycle() { return machine_.lifecycle; }

 private:
  const proto::ListDevicesReply found_;
  Machine machine_;
};

}  // namespace ferry
