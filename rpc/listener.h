// Serves the device service on a port, with gRPC out of sight.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "proto/device_service.pb.h"
#include "rpc/address.h"

namespace ferry {

// The server's end of one session's stream, for one thread.
class ServerStream {
 public:
  virtual ~ServerStream() = default;

  // Each is false once the stream has closed.
  virtual bool Read(proto::SessionRequest& request) = 0;
  virtual bool Write(const proto::SessionReply& reply) = 0;
  // Whether the client has cancelled, died or stopped answering. Does not block.
  virtual bool Abandoned() = 0;
};

// What a Listener serves. Each call has a thread of its own.
class Service {
 public:
  virtual ~Service() = default;

  virtual proto::ListDevicesReply ListDevices() = 0;
  // The session lasts until this returns.
  virtual void Serve(ServerStream& stream) = 0;
};

// Where to listen, once it is known to be allowed.
class ListenAddress {
 public:
  // Refuses, with kInvalidArgument, a host that stands for any address but a loopback one, unless
  // `insecure`. Opens no socket to listen on.
  static absl::StatusOr<ListenAddress> Check(const std::string& text, bool insecure);

  const Address& given() const { return given_; }
  // The address that was checked, so that a second look-up cannot give another.
  const Address& numeric() const { return numeric_; }

 private:
  ListenAddress(Address given, Address numeric)
      : given_(std::move(given)), numeric_(std::move(numeric)) {}

  Address given_;
  Address numeric_;
};

// Destroying it closes every stream, and waits for the service's calls to return.
class Listener {
 public:
  virtual ~Listener() = default;

  // The host as given, and the port that is in use.
  virtual const Address& address() const = 0;
};

// `service` must outlive the result. Starts threads. A `tunnelled` one does not ping its clients.
absl::StatusOr<std::unique_ptr<Listener>> Listen(const ListenAddress& address, Service& service,
                                                 bool tunnelled = false);

}  // namespace ferry
