// Finding devices: those of a server, or those of this process.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/ssh/ssh_tunnel.h"
#include "rpc/remote.h"

namespace ferry {

// FERRY_SERVER, or nothing.
std::string DefaultServer();

// The devices at `address`: HOST:PORT or ssh://BOARD. An empty one gives this machine's, which run
// in this process.
absl::StatusOr<std::unique_ptr<Server>> OpenFleet(const std::string& address,
                                                  const LoginHooks& hooks);

// Every device that one of the selectors matches, once. Each selector must match some device.
absl::StatusOr<std::vector<proto::DeviceInfo>> SelectAll(Server& fleet,
                                                         const std::vector<std::string>& selectors);

// One device at `address` that the selector matches.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const std::string& address,
                                                   const std::string& selector,
                                                   const LoginHooks& hooks);

}  // namespace ferry
