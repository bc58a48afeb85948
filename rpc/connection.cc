#include "rpc/connection.h"

#include <grpcpp/create_channel.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/device_service.grpc.pb.h"
#include "rpc/address.h"
#include "rpc/channel_arguments.h"

namespace ferry {
namespace {

// A refused connection is tried again for this long, as the server may have only just been started.
constexpr absl::Duration kStartUpAllowance = absl::Seconds(1);
constexpr int kReconnectMilliseconds = 100;

gpr_timespec After(absl::Duration time) {
  if (time == absl::InfiniteDuration()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(absl::ToInt64Microseconds(time), GPR_TIMESPAN));
}

// The root cause, which ends gRPC's chain of contexts.
std::string Cause(const grpc::Status& status) {
  const std::string& message = status.error_message();
  if (message.empty()) return "it closed the stream";
  if (message.starts_with("DNS resolution failed")) return "its name does not resolve";
  const size_t last = message.rfind(": ");
  return last == std::string::npos ? message : message.substr(last + 2);
}

Error Unreachable(const std::string& address, const std::string& cause) {
  return {absl::StatusCode::kUnavailable,
          absl::StrFormat("cannot reach a server at %s (%s); check the address, and that "
                          "`ferry-agent --listen HOST:PORT` is running there",
                          address, cause)};
}

// `answered` says whether anything has come back on the call.
Error CallError(const grpc::Status& status, const std::string& address, bool answered) {
  switch (status.error_code()) {
    case grpc::UNIMPLEMENTED: return Unreachable(address, "what answers is not TensorFerry");
    case grpc::DEADLINE_EXCEEDED: return Unreachable(address, "no answer in time");
    case grpc::OK:
    case grpc::CANCELLED:
    case grpc::UNKNOWN:
    case grpc::UNAVAILABLE:
      if (!answered) return Unreachable(address, Cause(status));
      return {absl::StatusCode::kUnavailable,
              absl::StrFormat("lost the link to %s (%s); check the server and the network, then "
                              "try again",
                              address, Cause(status))};
    default:
      return {static_cast<absl::StatusCode>(status.error_code()),
              absl::StrFormat("the call to %s failed: %s", address, status.error_message())};
  }
}

// Uses gRPC's asynchronous calls, one at a time, so that the caller's own thread can both wait and
// look for cancellation.
class GrpcStream : public ClientStream {
 public:
  GrpcStream(proto::DeviceService::Stub& stub, std::string address) : address_(std::move(address)) {
    // The headers leave with the first message, so starting the call needs no wait of its own.
    context_.set_initial_metadata_corked(true);
    stream_ = stub.AsyncSession(&context_, &queue_, nullptr);
  }

  ~GrpcStream() override {
    context_.TryCancel();
    if (!finished_) stream_->Finish(&status_, this);
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  bool Write(const proto::SessionRequest& request, const WaitCheck& check) override {
    stream_->Write(request, this);
    return Await(check);
  }

  proto::SessionReply Read(const WaitCheck& check) override {
    stream_->Read(&reply_, this);
    if (Await(check)) {
      answered_ = true;
      return std::move(reply_);
    }
    finished_ = true;
    stream_->Finish(&status_, this);
    Await(check);
    throw CallError(status_, address_, answered_);
  }

 private:
  bool Await(const WaitCheck& check) {
    void* tag = nullptr;
    bool ok = false;
    do {
      check();
    } while (queue_.AsyncNext(&tag, &ok, After(kCheckInterval)) == grpc::CompletionQueue::TIMEOUT);
    return ok;
  }

  std::string address_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<proto::SessionRequest, proto::SessionReply>>
      stream_;
  // Members, because an operation whose wait was ended still writes to them.
  proto::SessionReply reply_;
  grpc::Status status_;
  bool answered_ = false;
  bool finished_ = false;
};

// gRPC reads its sockets only while some thread waits on it, so between calls the server's pings
// would go unanswered. Waiting all the time would instead put a thread switch in every call.
void AnswerPings(const std::stop_token& stop) {
  grpc::CompletionQueue queue;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stopped.wait_for(lock, stop, absl::ToChronoMilliseconds(kPingInterval),
                           [&] { return stop.stop_requested(); })) {
    void* tag = nullptr;
    bool ok = false;
    queue.AsyncNext(&tag, &ok, After(absl::Milliseconds(2)));
  }
}

std::string TargetOf(const ConnectOptions& options) {
  if (options.tunnel) return "unix:" + options.tunnel->socket_path();
  const std::string& text = options.address;
  const Address address = ParseAddress(text);
  if (address.port == 0) Fail("\"%s\" has port 0; use the port that the server printed", text);
  return "dns:///" + ToString(address);
}

std::shared_ptr<grpc::Channel> MakeChannel(const ConnectOptions& options) {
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
  return grpc::CreateCustomChannel(TargetOf(options), grpc::InsecureChannelCredentials(),
                                   arguments);
}

class GrpcConnection : public Connection {
 public:
  explicit GrpcConnection(const ConnectOptions& options)
      : options_(options), channel_(MakeChannel(options)), stub_(channel_) {}

  proto::ListDevicesReply ListDevices() override {
    AwaitLink([] {});
    grpc::ClientContext context;
    context.set_deadline(After(options_.timeout));
    proto::ListDevicesRequest request;
    *request.mutable_versions() = OwnVersions();
    proto::ListDevicesReply reply;
    const grpc::Status status = stub_.ListDevices(&context, request, &reply);
    if (!status.ok()) throw CallError(status, options_.address, /*answered=*/false);
    return reply;
  }

  std::unique_ptr<ClientStream> OpenStream(const WaitCheck& check) override {
    AwaitLink(check);
    return std::make_unique<GrpcStream>(stub_, options_.address);
  }

 private:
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
        throw Unreachable(options_.address,
                          "no answer in " + absl::FormatDuration(options_.timeout));
      }
    }
  }

  ConnectOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
  proto::DeviceService::Stub stub_;
  std::jthread ping_answerer_{AnswerPings};
};

}  // namespace

std::unique_ptr<Connection> MakeConnection(const ConnectOptions& options) {
  return std::make_unique<GrpcConnection>(options);
}

}  // namespace ferry
