#include "rpc/listener.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <netdb.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "common/file.h"
#include "common/status.h"
#include "proto/device_service.grpc.pb.h"
#include "rpc/channel_arguments.h"

namespace ferry {
namespace {

// Time for the last replies to reach their clients before the connections close.
constexpr std::chrono::milliseconds kLinger{200};

using GrpcReaderWriter = grpc::ServerReaderWriter<proto::SessionReply, proto::SessionRequest>;

class GrpcStream : public ServerStream {
 public:
  GrpcStream(grpc::ServerContext& context, GrpcReaderWriter& stream)
      : context_(context), stream_(stream) {}

  bool Read(proto::SessionRequest& request) override { return stream_.Read(&request); }
  bool Write(const proto::SessionReply& reply) override { return stream_.Write(reply); }
  bool Abandoned() override { return context_.IsCancelled(); }

 private:
  grpc::ServerContext& context_;
  GrpcReaderWriter& stream_;
};

// Throws the reason why the address cannot be bound, which gRPC would only log.
void CheckCanBind(const ListenAddress& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.numeric().host.c_str(), std::to_string(address.numeric().port).c_str(),
                  &hints, &found) != 0) {
    Bug("%s is not a numeric address", ToString(address.numeric()));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, &freeaddrinfo);

  const FileDescriptor probe(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (probe.valid() && setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
      bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0) {
    return;
  }
  const int error = errno;
  throw Error(absl::StatusCode::kUnavailable,
              absl::StrFormat("cannot listen on %s: %s; %s", ToString(address.given()),
                              std::strerror(error),
                              error == EADDRINUSE || error == EACCES
                                  ? "choose another port, or 0 for any free one"
                                  : "give one of this machine's own addresses"));
}

class GrpcListener : public Listener, private proto::DeviceService::Service {
 public:
  GrpcListener(const ListenAddress& address, ferry::Service& service, bool tunnelled)
      : service_(service), address_(address.given()) {
    CheckCanBind(address);
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : SharedChannelArguments(tunnelled)) {
      builder.AddChannelArgument(name, value);
    }
    // Otherwise two servers would share a port, and each get some of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddListeningPort(ToString(address.numeric()), grpc::InsecureServerCredentials(),
                             &address_.port);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    if (!server_) {
      throw Error(absl::StatusCode::kUnavailable, "cannot listen on " + ToString(address.given()));
    }
  }

  ~GrpcListener() override { server_->Shutdown(std::chrono::system_clock::now() + kLinger); }

  const Address& address() const override { return address_; }

 private:
  grpc::Status ListDevices(grpc::ServerContext* /*context*/,
                           const proto::ListDevicesRequest* /*request*/,
                           proto::ListDevicesReply* reply) override {
    *reply = service_.ListDevices();
    return grpc::Status::OK;
  }

  grpc::Status Session(grpc::ServerContext* context, GrpcReaderWriter* grpc_stream) override {
    GrpcStream stream(*context, *grpc_stream);
    service_.Serve(stream);
    return grpc::Status::OK;
  }

  ferry::Service& service_;
  Address address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<ListenAddress> ListenAddress::Check(const std::string& text, bool insecure) {
  return Catch([&] {
    const Address given = ParseAddress(text);
    const std::vector<Address> resolved = Resolve(given);
    for (const Address& numeric : resolved) {
      if (insecure || IsLoopback(numeric)) continue;
      Fail(
          "refusing to listen on %s: %s is not a loopback address, and whoever can connect can run "
          "any code on this machine; listen on 127.0.0.1 behind an SSH tunnel, or pass --insecure "
          "on a network that you trust",
          text, numeric.host);
    }
    return ListenAddress(given, resolved.front());
  });
}

absl::StatusOr<std::unique_ptr<Listener>> Listen(const ListenAddress& address, Service& service,
                                                 bool tunnelled) {
  return Catch([&]() -> std::unique_ptr<Listener> {
    return std::make_unique<GrpcListener>(address, service, tunnelled);
  });
}

}  // namespace ferry
