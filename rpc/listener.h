// Serves the device service and the token service on a port, with gRPC out of sight.

#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/host_limits.h"
#include "proto/device_service.pb.h"
#include "rpc/access.h"
#include "rpc/address.h"
#include "rpc/tls.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace ferry {

// The server's end of one session's stream, for one thread.
class ServerStream {
 public:
  virtual ~ServerStream() = default;

  // Each is false once the stream has closed.
  virtual bool Read(proto::SessionRequest& request) = 0;
  virtual bool Write(const proto::SessionReply& reply) = 0;
  // Whether the client has cancelled, died, stopped answering or lost its token. Does not block.
  virtual bool Abandoned() = 0;
  virtual const Caller& caller() const = 0;
};

// What a Listener serves. Each call has a thread of its own, and may throw Error.
class Service {
 public:
  virtual ~Service() = default;

  virtual proto::ListDevicesReply ListDevices(const proto::ListDevicesRequest& request) = 0;
  // The session lasts until this returns.
  virtual void Serve(ServerStream& stream) = 0;
  virtual proto::JobList ListJobs() = 0;
  // The job is one that was just listed, and that `user` may cancel.
  virtual void CancelJob(const proto::Job& job, const std::string& user) = 0;
};

// Where to listen, once it is known to be allowed.
class ListenAddress {
 public:
  // Refuses, with kInvalidArgument, a host that stands for any address but a loopback one, unless
  // `allowed`: the server has both TLS and tokens, or was told --insecure. Opens no socket to
  // listen on.
  static absl::StatusOr<ListenAddress> Check(const std::string& text, bool allowed);

  // Throws Error with the reason why it cannot be bound, which libraries only log.
  void RequireFree() const;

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

// Another gRPC service on the same port. It must admit its own callers.
class ExtraService {
 public:
  virtual ~ExtraService() = default;

  virtual void Register(grpc::ServerBuilder& builder) = 0;
  // Called once the server has started, and once it has shut down.
  virtual void Start() {}
  virtual void Stop() {}
};

struct ListenOptions {
  // Null for no encryption.
  ServerTls* tls = nullptr;
  // It does not ping its clients.
  bool tunnelled = false;
  std::vector<ExtraService*> extras;
  // For all the messages that are on their way in. Past it, calls are ended until it is kept.
  size_t buffer_bytes = std::min<uint64_t>(PhysicalMemory(), SIZE_MAX) / 4;
};

// All that it is given must outlive the result. Starts threads.
absl::StatusOr<std::unique_ptr<Listener>> Listen(const ListenAddress& address, Service& service,
                                                 Access& access, const ListenOptions& options = {});

}  // namespace ferry
