#include "rpc/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
#include <array>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/address.h"
#include "rpc/channel_arguments.h"
#include "rpc/daemon.h"
#include "rpc/grpc_stream.h"

namespace ferry {
namespace {

using google::protobuf::MessageLite;
using Stub = grpc::TemplatedGenericStub<MessageLite, MessageLite>;

// A refused connection is tried again for this long, as the server may have only just been started.
constexpr absl::Duration kStartUpAllowance = absl::Seconds(1);
constexpr int kReconnectMilliseconds = 100;
// Pings find a dead link long before this. It is for a server that lives, but is stuck.
constexpr absl::Duration kCallTimeout = absl::Minutes(5);

std::string PathOf(const std::string& method) {
  return method.starts_with('/') ? method : "/ferry.proto." + method;
}

// The root cause, which ends gRPC's chain of contexts.
std::string Cause(const grpc::Status& status) {
  const std::string& message = status.error_message();
  if (message.empty()) return "it closed the stream";
  if (message.starts_with("DNS resolution failed")) return "its name does not resolve";
  const size_t last = message.rfind(": ");
  return last == std::string::npos ? message : message.substr(last + 2);
}

Error Unreachable(const ConnectOptions& options, const std::string& cause) {
  const bool nobody_there = std::ranges::any_of(
      std::array{"refused", "no answer", "resolve", "unreachable", "No route", "not TensorFerry"},
      [&](const char* part) { return cause.find(part) != std::string::npos; });
  const char* cure = "if it uses TLS, pass --tls-ca or set FERRY_TLS_CA";
  if (nobody_there || options.tunnel) {
    cure =
        "check the address, and that `ferry-agent --listen HOST:PORT` or `ferry-server` is running "
        "there";
  } else if (!options.credentials.tls.empty()) {
    cure =
        "check that it uses TLS, that its certificate is from --tls-ca, names this host and has "
        "not expired, and whether it needs a --tls-cert from its clients";
  }
  return {absl::StatusCode::kUnavailable,
          absl::StrFormat("cannot reach a server at %s (%s); %s", options.address, cause, cure)};
}

Error Refused(const grpc::Status& status, const ConnectOptions& options) {
  return {static_cast<absl::StatusCode>(status.error_code()),
          options.address + ": " + status.error_message()};
}

// `answered` says whether anything has come back on the call.
Error CallError(const grpc::Status& status, const ConnectOptions& options, bool answered) {
  switch (status.error_code()) {
    case grpc::UNIMPLEMENTED: return Unreachable(options, "what answers is not TensorFerry");
    case grpc::DEADLINE_EXCEEDED: return Unreachable(options, "no answer in time");
    case grpc::OK:
    case grpc::CANCELLED:
    case grpc::UNKNOWN:
    case grpc::UNAVAILABLE:
      if (!answered) return Unreachable(options, Cause(status));
      return {absl::StatusCode::kUnavailable,
              absl::StrFormat("lost the link to %s (%s); check the server and the network, then "
                              "try again",
                              options.address, Cause(status))};
    default: return Refused(status, options);
  }
}

void Introduce(grpc::ClientContext& context, const Credentials& credentials) {
  if (!credentials.token.empty()) {
    context.AddMetadata(kTokenKey, std::string(kBearer) + credentials.token);
  }
  if (!credentials.user.empty()) context.AddMetadata(kUserKey, credentials.user);
}

using GrpcCall = grpc::ClientAsyncReaderWriter<MessageLite, MessageLite>;

template <typename Out, typename In>
class DialledStream final : public GrpcStream<Out, In, GrpcCall> {
 public:
  DialledStream(Stub& stub, const std::string& method, const ConnectOptions& options,
                const std::string& ticket)
      : options_(options) {
    Introduce(context_, options.credentials);
    if (!ticket.empty()) context_.AddMetadata(kTicketKey, ticket);
    call_ = stub.PrepareCall(&context_, PathOf(method), this->operations_.queue());
    call_->StartCall(this->write_.Start());
  }

  ~DialledStream() override {
    context_.TryCancel();
    if (finish_.state == Operation::State::kIdle) call_->Finish(&status_, finish_.Start());
    this->operations_.Drain();
  }

  void AwaitStart(const WaitCheck& check) { this->operations_.Await(this->write_, check); }

  std::optional<In> Poll(absl::Duration wait) override {
    std::optional<In> message = GrpcStream<Out, In, GrpcCall>::Poll(wait);
    answered_ = answered_ || message;
    return message;
  }

 private:
  GrpcCall& call() override { return *call_; }

  void ThrowWhyClosed() override {
    if (finish_.state == Operation::State::kIdle) call_->Finish(&status_, finish_.Start());
    this->operations_.Wait(finish_, absl::InfiniteDuration());
    if (status_.error_code() == grpc::UNIMPLEMENTED && std::is_same_v<In, proto::HubMessage>) {
      Fail("%s is not a TensorFerry hub; give --join the address of a ferry-server",
           options_.address);
    }
    const auto& trailers = context_.GetServerTrailingMetadata();
    if (!answered_ && trailers.find(kAnsweredKey) != trailers.end())
      throw Refused(status_, options_);
    throw CallError(status_, options_, answered_);
  }

  const ConnectOptions& options_;
  grpc::ClientContext context_;
  std::unique_ptr<GrpcCall> call_;
  Operation finish_;
  grpc::Status status_;
  bool answered_ = false;
};

// gRPC reads its sockets only while some thread waits on it, so between calls the server's pings
// would go unanswered. Waiting all the time would instead put a thread switch in every call.
void AnswerPings(const std::stop_token& stop) {
  Operations nothing;
  Operation never;
  never.Start();
  while (Sleep(kPingInterval, stop)) nothing.Wait(never, absl::Milliseconds(2));
}

std::string TargetOf(const ConnectOptions& options) {
  if (options.tunnel) return "unix:" + options.tunnel->socket_path();
  const std::string& text = options.address;
  const Address address = ParseAddress(text);
  if (address.port == 0) Fail("\"%s\" has port 0; use the port that the server printed", text);
  return "dns:///" + ToString(address);
}

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentialsOf(const ConnectOptions& options) {
  const Credentials& credentials = options.credentials;
  if (!credentials.tls.empty()) {
    TlsContents tls = ReadTls(credentials.tls);
    return grpc::SslCredentials({std::move(tls.ca), std::move(tls.key), std::move(tls.cert)});
  }
  if (!credentials.token.empty() && !credentials.insecure && !IsThisMachine(options.address)) {
    Fail(
        "refusing to send a token to %s with no encryption; pass --tls-ca, or --insecure on a "
        "network that you trust",
        options.address);
  }
  return grpc::InsecureChannelCredentials();
}

std::shared_ptr<grpc::Channel> MakeChannel(const ConnectOptions& options) {
  QuietenGrpc();
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : SharedChannelArguments(options.tunnel != nullptr))
    arguments.SetInt(name, value);
  // A proxy named in the environment is meant for the web, not for this machine or a lab's boards.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kReconnectMilliseconds);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 5 * kReconnectMilliseconds);
  if (!options.tls_name.empty()) arguments.SetSslTargetNameOverride(options.tls_name);
  const std::string target = TargetOf(options);
  return grpc::CreateCustomChannel(target, ChannelCredentialsOf(options), arguments);
}

class GrpcConnection : public Connection {
 public:
  explicit GrpcConnection(const ConnectOptions& options)
      : options_(options), channel_(MakeChannel(options)), stub_(channel_) {}

  void Call(const std::string& method, const MessageLite& request, MessageLite& reply,
            absl::Duration patience) override {
    const WaitCheck check = CheckFor(options_.cancelled);
    AwaitLink(check);
    Operations operations;
    grpc::ClientContext context;
    context.set_deadline(After(patience + kCallTimeout));
    Introduce(context, options_.credentials);
    const auto call = stub_.PrepareUnaryCall(&context, PathOf(method), request, operations.queue());
    grpc::Status status;
    Operation finish;
    const absl::Cleanup end = [&] {
      context.TryCancel();
      operations.Drain();
    };
    call->StartCall();
    call->Finish(&reply, &status, finish.Start());
    operations.Await(finish, check);
    if (status.ok()) return;
    const auto& trailers = context.GetServerTrailingMetadata();
    if (trailers.find(kAnsweredKey) == trailers.end()) {
      throw CallError(status, options_, /*answered=*/false);
    }
    throw Refused(status, options_);
  }

  std::unique_ptr<ClientStream> OpenStream(const WaitCheck& check) override {
    return Open<proto::SessionRequest, proto::SessionReply>("DeviceService/Session", "", check);
  }

  std::unique_ptr<JoinStream> Join(const WaitCheck& check) override {
    return Open<proto::AgentMessage, proto::HubMessage>("HubService/Join", "", check);
  }

  std::unique_ptr<AttachStream> Attach(const std::string& ticket, const WaitCheck& check) override {
    return Open<proto::SessionReply, proto::SessionRequest>("HubService/Attach", ticket, check);
  }

 private:
  template <typename Out, typename In>
  std::unique_ptr<Stream<Out, In>> Open(const char* method, const std::string& ticket,
                                        const WaitCheck& check) {
    AwaitLink(check);
    auto stream = std::make_unique<DialledStream<Out, In>>(stub_, method, options_, ticket);
    stream->AwaitStart(check);
    return stream;
  }

  // Returns once the link is up or has failed; the next call then fails with the cause.
  void AwaitLink(const WaitCheck& check) {
    if (options_.tunnel) options_.tunnel->Open(check);
    absl::Duration start = MonotonicTime();
    while (!channel_->WaitForConnected(After(kCheckInterval))) {
      check();
      // A tunnel may close a moment after its link is lost.
      if (options_.tunnel && options_.tunnel->Open(check)) start = MonotonicTime();
      const absl::Duration waited = MonotonicTime() - start;
      if (channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
        if (waited >= std::min(kStartUpAllowance, options_.timeout)) return;
      } else if (waited >= options_.timeout) {
        throw Unreachable(options_, "no answer in " + absl::FormatDuration(options_.timeout));
      }
    }
  }

  const ConnectOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
  Stub stub_;
  std::jthread ping_answerer_{AnswerPings};
};

}  // namespace

std::unique_ptr<Connection> MakeConnection(const ConnectOptions& options) {
  return std::make_unique<GrpcConnection>(options);
}

}  // namespace ferry
