// Finding devices: those of a server, or those of this process.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/ssh/ssh_tunnel.h"
#include "rpc/remote.h"

namespace ferry {

// How to reach a server, as the user gave it. The environment supplies what is empty, but for the
// address.
struct Login {
  // HOST:PORT or ssh://BOARD. An empty one is this machine's devices, which run in this process.
  std::string address;
  std::string token;
  std::string token_file;
  TlsFiles tls;
  bool insecure = false;
  LoginHooks hooks;
};

// FERRY_SERVER, or nothing.
std::string DefaultServer();
// What a server with no tokens, and the local history, call the user.
std::string UserName();

absl::StatusOr<std::unique_ptr<Server>> OpenFleet(const Login& login);

struct Match {
  proto::DeviceInfo device;
  // Its agent's release; this program's for its own devices.
  std::string version;
  // Not OK for a hub's device that is offline, and then says since when.
  absl::Status online;
};

// Every device that is listed, those that are offline last.
std::vector<Match> AllDevices(const DeviceList& list);

// Every device that one of the selectors matches, once. Each selector must match some device.
absl::StatusOr<std::vector<Match>> SelectAll(Server& fleet,
                                             const std::vector<std::string>& selectors);

// The least busy device that the selector matches. It must be online.
absl::StatusOr<Match> SelectOne(Server& fleet, const std::string& selector);
// Opens that one.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Login& login, const std::string& selector);

}  // namespace ferry
