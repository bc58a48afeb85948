// Devices on another machine: the client's end of the device service (proto/device_service.proto).
//
// Beyond what a local device returns, a remote call can fail with:
//   kUnavailable         the server cannot be reached, the link broke, the server is shutting down,
//                        or the device stayed busy past CallOptions::queue_timeout
//   kAborted             the module crashed; the message names the signal
//   kResourceExhausted   the module or a tensor is over one of the server's limits
//   kUnauthenticated     the token is absent, unknown, revoked or expired
//   kPermissionDenied    the token has the wrong role
//   kFailedPrecondition  the two ends' versions do not fit; the message says which to upgrade
//
// None of them spoils an Executable: after a lost worker or link, its next call loads it again.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "device_agents/runtime/device.h"
#include "proto/device_service.pb.h"
#include "rpc/tls.h"

namespace ferry {

class Connection;

// A way to a server through a local socket. Safe to use from several threads.
class Tunnel {
 public:
  virtual ~Tunnel() = default;

  virtual std::string socket_path() const = 0;
  // Returns false, and does nothing, while it is open. Calls `check` as it waits; both may throw
  // Error.
  virtual bool Open(const std::function<void()>& check) = 0;
};

// What a client shows a server. Any part may be empty.
struct Credentials {
  std::string token;
  // With none, the link is not encrypted.
  TlsFiles tls;
  // Lets the token travel to another machine on a link that is not.
  bool insecure = false;
  // Who the caller is, where no token says.
  std::string user;
};

struct ConnectOptions {
  // "HOST:PORT", with an IPv6 address in brackets. With a tunnel, it is only for messages.
  std::string address;
  // The limit on reaching the server, at first and after a lost link.
  absl::Duration timeout = absl::Seconds(5);
  // Opened at first and after a lost link, and kept while anything uses the server.
  std::shared_ptr<Tunnel> tunnel;
  Credentials credentials;
  // Polled by calls outside a session; true ends them with kCancelled.
  std::function<bool()> cancelled;
  // The name that its certificate must have, if that is not the address's.
  std::string tls_name;
};

struct DeviceList {
  // Those that are online.
  std::vector<proto::DeviceInfo> devices;
  // For people: why a kind has no device, or why one was left out.
  std::vector<std::string> notes;
  // A hub lists those that are offline too, with the devices that they had.
  std::vector<proto::AgentInfo> agents;
  // The id of the device that the server chose for Pick(), if it did.
  std::string picked;
};

// Whatever serves devices at an address. Safe to use from several threads.
class Server {
 public:
  virtual ~Server() = default;

  // Asks the server each time, so `busy` is current.
  virtual absl::StatusOr<DeviceList> ListDevices() = 0;
  // The same, but free to leave out devices that `selector` cannot match, if finding them is
  // costly.
  virtual absl::StatusOr<DeviceList> ListCandidates(const std::string& /*selector*/) {
    return ListDevices();
  }
  // The same, when one match is about to be used.
  virtual absl::StatusOr<DeviceList> Pick(const std::string& selector) {
    return ListCandidates(selector);
  }
  // `info` comes from ListDevices(). The result does not need this object to stay alive. Each
  // Executable that it loads has a session of its own, and shares the module's blobs so that it
  // can load them again.
  virtual std::unique_ptr<Device> Open(const proto::DeviceInfo& info) = 0;

  // For the other calls, which need protocol 3. Null if the devices are this process's own.
  virtual std::shared_ptr<Connection> connection() { return nullptr; }
  virtual bool is_hub() const { return false; }
};

// Returns once the server has answered and the versions of the two ends are known to fit. A
// malformed address gives kInvalidArgument.
absl::StatusOr<std::unique_ptr<Server>> Connect(const ConnectOptions& options);

}  // namespace ferry
