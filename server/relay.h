// The device service of a hub. It takes a module into its own cache, so that a client sends it once
// for the whole fleet, and passes calls on to the agent a message at a time.

#pragma once

#include <string>

#include "rpc/listener.h"
#include "server/hub.h"

namespace ferry {

class Relay : public Service {
 public:
  explicit Relay(Hub& hub) : hub_(hub) {}

  proto::ListDevicesReply ListDevices(const proto::ListDevicesRequest& request) override {
    return hub_.fleet.ListDevices(request);
  }
  void Serve(ServerStream& stream) override;
  proto::JobList ListJobs() override { return hub_.fleet.ListJobs(); }
  void CancelJob(const proto::Job& job, const std::string& user) override {
    hub_.fleet.CancelJob(job, user);
  }

 private:
  Hub& hub_;
};

}  // namespace ferry
