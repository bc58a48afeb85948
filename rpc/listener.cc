#include "rpc/listener.h"

#include <grpc/grpc_security.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

#include "common/file.h"
#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/device_service.grpc.pb.h"
#include "proto/token_service.grpc.pb.h"
#include "rpc/channel_arguments.h"
#include "rpc/grpc_guard.h"

namespace ferry {
namespace {

// Time for the last replies to reach their clients before the connections close.
constexpr std::chrono::milliseconds kLinger{200};
// For a peer to finish its TLS and HTTP/2 handshakes in.
constexpr int kHandshakeMilliseconds = 30'000;

using GrpcReaderWriter = grpc::ServerReaderWriter<proto::SessionReply, proto::SessionRequest>;

class GrpcStream : public ServerStream {
 public:
  GrpcStream(grpc::ServerContext& context, GrpcReaderWriter& stream, Access& access, Caller caller)
      : context_(context),
        stream_(stream),
        caller_(std::move(caller)),
        watch_(access, caller_, [this](const absl::Status& why) { OnLapse(why); }) {}

  bool Read(proto::SessionRequest& request) override {
    const absl::StatusOr<bool> read = ReadMessage(stream_, request);
    refusal_.Update(read.status());
    return read.value_or(false) && !lapsed_;
  }
  bool Write(const proto::SessionReply& reply) override {
    return Ending().ok() && stream_.Write(reply);
  }
  bool Abandoned() override { return lapsed_ || context_.IsCancelled(); }
  const Caller& caller() const override { return caller_; }

  absl::Status Ending() const { return lapsed_ ? lapse_ : refusal_; }

 private:
  // A session at work ends by itself, with the reason. One that is still there a second later is
  // blocked on its stream.
  void OnLapse(const absl::Status& why) {
    if (!lapsed_) {
      lapse_ = why;
      cancel_at_ = MonotonicTime() + absl::Seconds(1);
      lapsed_ = true;
    }
    if (MonotonicTime() > cancel_at_) context_.TryCancel();
  }

  grpc::ServerContext& context_;
  GrpcReaderWriter& stream_;
  const Caller caller_;
  absl::Status refusal_;
  absl::Status lapse_;
  absl::Duration cancel_at_;
  std::atomic<bool> lapsed_ = false;
  Access::Watch watch_;
};

// Asks for the certificate at each handshake. gRPC's C++ classes can only watch files, and serve
// nobody while a pair is half replaced.
class ReloadingCredentials : public grpc::ServerCredentials {
 public:
  explicit ReloadingCredentials(ServerTls& tls) : tls_(tls) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            tls_.mutual() ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                          : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
            &Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(void* user_data,
                                                         grpc_ssl_server_certificate_config** out) {
    auto& self = *static_cast<ReloadingCredentials*>(user_data);
    const std::scoped_lock lock(self.mutex_);
    const std::shared_ptr<const TlsContents> now = self.tls_.Current();
    if (std::exchange(self.given_, now) == now) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair = {now->key.c_str(), now->cert.c_str()};
    // gRPC aborts without some authority, even where it asks no client for a certificate.
    const std::string& roots = self.tls_.mutual() ? now->ca : now->cert;
    *out = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  ServerTls& tls_;
  std::mutex mutex_;
  std::shared_ptr<const TlsContents> given_;
};

class GrpcDevices : public proto::DeviceService::Service {
 public:
  GrpcDevices(ferry::Service& service, Access& access) : service_(service), access_(access) {}

 private:
  grpc::Status ListDevices(grpc::ServerContext* context, const proto::ListDevicesRequest* request,
                           proto::ListDevicesReply* reply) override {
    return Guarded(access_, *context, Need::kUse,
                   [&](const Caller&) { *reply = service_.ListDevices(*request); });
  }

  grpc::Status Session(grpc::ServerContext* context, GrpcReaderWriter* grpc_stream) override {
    return Guarded(access_, *context, Need::kUse, [&](const Caller& caller) {
      GrpcStream stream(*context, *grpc_stream, access_, caller);
      service_.Serve(stream);
      OrThrow(stream.Ending());
    });
  }

  grpc::Status ListJobs(grpc::ServerContext* context, const proto::Signal* /*request*/,
                        proto::JobList* reply) override {
    return Guarded(access_, *context, Need::kUse,
                   [&](const Caller&) { *reply = service_.ListJobs(); });
  }

  grpc::Status CancelJob(grpc::ServerContext* context, const proto::CancelJobRequest* request,
                         proto::Signal* /*reply*/) override {
    return Guarded(access_, *context, Need::kUse, [&](const Caller& caller) {
      const proto::JobList list = service_.ListJobs();
      const auto job = std::ranges::find(list.jobs(), request->id(), &proto::Job::id);
      if (job == list.jobs().end()) {
        throw Error(absl::StatusCode::kNotFound,
                    "there is no job \"" + request->id() + "\"; `ferry jobs` lists them");
      }
      if (!caller.is_admin && job->user() != caller.user) {
        throw Error(
            absl::StatusCode::kPermissionDenied,
            job->id() + " is " + Describe(*job) + "; only its user or an admin may cancel it");
      }
      service_.CancelJob(*job, caller.user);
    });
  }

  ferry::Service& service_;
  Access& access_;
};

class GrpcTokens : public proto::TokenService::Service {
 public:
  explicit GrpcTokens(Access& access) : access_(access) {}

 private:
  grpc::Status CreateToken(grpc::ServerContext* context, const proto::CreateTokenRequest* request,
                           proto::CreateTokenReply* reply) override {
    return Guarded(access_, *context, Need::kAdminister,
                   [&](const Caller&) { *reply = access_.Create(*request); });
  }

  grpc::Status ListTokens(grpc::ServerContext* context, const proto::Signal* /*request*/,
                          proto::TokenList* reply) override {
    return Guarded(access_, *context, Need::kAdminister,
                   [&](const Caller&) { *reply = access_.List(); });
  }

  grpc::Status RevokeToken(grpc::ServerContext* context, const proto::RevokeTokenRequest* request,
                           proto::Signal* /*reply*/) override {
    return Guarded(access_, *context, Need::kAdminister,
                   [&](const Caller&) { access_.Revoke(request->id()); });
  }

  Access& access_;
};

class GrpcListener : public Listener {
 public:
  GrpcListener(const ListenAddress& address, Service& service, Access& access,
               const ListenOptions& options)
      : address_(address.given()),
        devices_(service, access),
        tokens_(access),
        extras_(options.extras) {
    address.RequireFree();
    QuietenGrpc();
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : SharedChannelArguments(options.tunnelled)) {
      builder.AddChannelArgument(name, value);
    }
    // Otherwise two servers would share a port, and each get some of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMilliseconds);
    // proto/bounded_parse.h inflates instead.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    // gRPC takes in a whole message, of up to 4 GiB, before it looks at the length.
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(options.buffer_bytes));
    credentials_ = options.tls != nullptr ? std::make_shared<ReloadingCredentials>(*options.tls)
                                          : grpc::InsecureServerCredentials();
    builder.AddListeningPort(ToString(address.numeric()), credentials_, &address_.port);
    builder.RegisterService(&devices_);
    builder.RegisterService(&tokens_);
    for (ExtraService* extra : extras_) extra->Register(builder);
    server_ = builder.BuildAndStart();
    if (!server_) {
      throw Error(absl::StatusCode::kUnavailable, "cannot listen on " + ToString(address.given()));
    }
    for (ExtraService* extra : extras_) extra->Start();
  }

  ~GrpcListener() override {
    server_->Shutdown(std::chrono::system_clock::now() + kLinger);
    for (ExtraService* extra : extras_) extra->Stop();
  }

  const Address& address() const override { return address_; }

 private:
  Address address_;
  GrpcDevices devices_;
  GrpcTokens tokens_;
  const std::vector<ExtraService*> extras_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<ListenAddress> ListenAddress::Check(const std::string& text, bool allowed) {
  return Catch([&] {
    const Address given = ParseAddress(text);
    const std::vector<Address> resolved = Resolve(given);
    for (const Address& numeric : resolved) {
      if (allowed || IsLoopback(numeric)) continue;
      Fail(
          "refusing to listen on %s: %s is not a loopback address, and whoever can connect can run "
          "any code on the devices; give it both TLS and a token (--tls-cert, --tls-key and "
          "--token-file, or for a hub `ferry-server init`), or pass --insecure on a network that "
          "you trust",
          text, numeric.host);
    }
    return ListenAddress(given, resolved.front());
  });
}

void ListenAddress::RequireFree() const {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(numeric_.host.c_str(), std::to_string(numeric_.port).c_str(), &hints, &found) !=
      0) {
    Bug("%s is not a numeric address", ToString(numeric_));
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
              absl::StrFormat("cannot listen on %s: %s; %s", ToString(given_), std::strerror(error),
                              error == EADDRINUSE || error == EACCES
                                  ? "choose another port, or 0 for any free one"
                                  : "give one of this machine's own addresses"));
}

absl::StatusOr<std::unique_ptr<Listener>> Listen(const ListenAddress& address, Service& service,
                                                 Access& access, const ListenOptions& options) {
  return Catch([&]() -> std::unique_ptr<Listener> {
    return std::make_unique<GrpcListener>(address, service, access, options);
  });
}

}  // namespace ferry
