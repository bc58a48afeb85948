#include "rpc/remote.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "common/module_file.h"
#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/connection.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

using proto::SessionReply;
using proto::SessionRequest;

// A session that was lost between calls shows it at once, so a call that loses an old session this
// soon is made again on a new one. A later loss is the call's own, and is reported.
constexpr absl::Duration kStaleSessionWindow = absl::Seconds(1);
// How long a destructor waits for the server to free what the session held.
constexpr absl::Duration kUnloadTimeout = absl::Seconds(1);

// The exchanges of one session, as the client leads them.
class ClientSession {
 public:
  // Every wait calls `check`, which must outlive this object.
  ClientSession(Connection& connection, const WaitCheck& check)
      : check_(check), stream_(connection.OpenStream(check)) {}

  // Whether the last exchange ran to its end, so that another can start.
  bool usable() const { return usable_; }

  LoadReport Load(const std::string& device, const Module& module, const LoadOptions& options) {
    SessionRequest request;
    *request.mutable_hello() = OwnVersions();
    Send(request);
    const proto::Versions server = Receive(SessionReply::kHello).hello();
    CheckProtocols(request.hello(), server);
    CheckModuleFormat(kModuleFormatVersion, server);
    if (!options.state.empty()) CheckHoldsState(server);

    proto::LoadRequest& load = *request.mutable_load();
    load.set_device(device);
    load.set_module_format(kModuleFormatVersion);
    *load.mutable_manifest() = module.manifest;
    load.set_threads(options.threads);
    for (const auto& [input, output] : options.state) {
      proto::StateLink& link = *load.add_state();
      link.set_input(input);
      link.set_output(output);
    }
    Send(request);
    const int64_t uploaded =
        Upload(module, Receive(SessionReply::kMissingBlobs).missing_blobs(), options);

    const proto::LoadReply loaded = Receive(SessionReply::kLoaded).loaded();
    usable_ = true;
    return {.target = loaded.target(),
            .threads = loaded.threads(),
            .uploaded_bytes = uploaded,
            .load_time = absl::Nanoseconds(loaded.load_time_ns())};
  }

  RunResult Run(std::span<const Tensor> inputs, const CallOptions& options) {
    SessionRequest request;
    *request.mutable_run()->mutable_limits() = ToLimits(options);
    StartCall(request, PackTensors(inputs, *request.mutable_run()->mutable_inputs()));
    return ReceiveOutputs();
  }

  // Writes the one value, or with none reads it.
  RunResult State(size_t link, std::span<const Tensor> values, const CallOptions& options) {
    SessionRequest request;
    proto::StateRequest& state = *request.mutable_state();
    state.set_link(link);
    *state.mutable_limits() = ToLimits(options);
    StartCall(request, PackTensors(values, *state.mutable_inputs()));
    return ReceiveOutputs();
  }

  // Adds to `result` as the samples come.
  void Bench(std::span<const Tensor> inputs, const BenchOptions& bench, const CallOptions& options,
             BenchResult& result) {
    SessionRequest request;
    *request.mutable_bench() = ToRequest(bench);
    *request.mutable_bench()->mutable_limits() = ToLimits(options);
    StartCall(request, PackTensors(inputs, *request.mutable_bench()->mutable_inputs()));

    SessionReply reply = stream_->Read(check_);
    for (; reply.has_samples(); reply = stream_->Read(check_)) {
      const std::span<const double> samples(reply.samples().ms().data(), reply.samples().ms_size());
      result.samples_ms.insert(result.samples_ms.end(), samples.begin(), samples.end());
      if (bench.on_samples) bench.on_samples(samples);
    }
    Expect(reply, SessionReply::kBenched);
    usable_ = true;
    result.first_run = absl::Nanoseconds(reply.benched().first_run_ns());
    result.peak_memory_bytes = reply.benched().peak_memory_bytes();
  }

  void Unload() {
    SessionRequest request;
    request.mutable_unload();
    Send(request);
    Receive(SessionReply::kUnloaded);
  }

 private:
  RunResult ReceiveOutputs() {
    const SessionReply reply = Receive(SessionReply::kRan);
    std::vector<Bytes> following;
    for (const int64_t size : FollowingSizes(reply.ran().outputs())) {
      following.push_back(ReceiveBytes(size));
    }
    usable_ = true;
    return {.outputs = UnpackTensors(reply.ran().outputs(), following),
            .device_time = absl::Nanoseconds(reply.ran().device_time_ns())};
  }

  // Returns the count of bytes sent.
  int64_t Upload(const Module& module, const proto::MissingBlobs& missing,
                 const LoadOptions& options) {
    int64_t total = 0;
    for (const uint32_t index : missing.blobs()) {
      if (index >= module.blobs.size()) Bug("the server asks for a blob that does not exist");
      total += static_cast<int64_t>(module.blobs[index].size());
    }
    int64_t sent = 0;
    for (const uint32_t index : missing.blobs()) {
      SendBytes(module.blobs[index], [&](int64_t bytes) {
        sent += bytes;
        if (options.on_upload) options.on_upload(sent, total);
      });
    }
    return total;
  }

  void StartCall(const SessionRequest& request, std::span<const Bytes> following) {
    Send(request);
    if (!following.empty()) Receive(SessionReply::kProceed);
    for (const Bytes& bytes : following) SendBytes(bytes, [](int64_t) {});
  }

  void SendBytes(const Bytes& bytes, const std::function<void(int64_t)>& on_chunk) {
    SessionRequest request;
    for (size_t at = 0; at < bytes.size(); at += kChunkBytes) {
      request.mutable_chunk()->assign(bytes.view().substr(at, kChunkBytes));
      Send(request);
      on_chunk(static_cast<int64_t>(request.chunk().size()));
    }
  }

  Bytes ReceiveBytes(int64_t size) {
    Bytes bytes = Bytes::Allocate(size);
    for (int64_t at = 0; at < size;) {
      const SessionReply reply = Receive(SessionReply::kChunk);
      CheckChunk(reply.chunk(), size - at);
      std::memcpy(bytes.mutable_data() + at, reply.chunk().data(), reply.chunk().size());
      at += static_cast<int64_t>(reply.chunk().size());
    }
    return bytes;
  }

  void Send(const SessionRequest& request) {
    usable_ = false;
    // If the stream has closed, the reason is waiting to be read.
    if (!stream_->Write(request, check_)) Receive(SessionReply::kFailure);
  }

  SessionReply Receive(SessionReply::KindCase kind) {
    SessionReply reply = stream_->Read(check_);
    Expect(reply, kind);
    return reply;
  }

  void Expect(const SessionReply& reply, SessionReply::KindCase kind) {
    if (reply.has_failure()) {
      usable_ = !reply.failure().ends_session();
      OrThrow(ToStatus(reply.failure()));
    }
    if (reply.kind_case() != kind) {
      Bug("the server sent a reply of kind %d in place of %d", reply.kind_case(), kind);
    }
  }

  const WaitCheck& check_;
  std::unique_ptr<ClientStream> stream_;
  bool usable_ = false;
};

class RemoteExecutable : public Executable {
 public:
  RemoteExecutable(std::shared_ptr<Connection> connection, std::string device, Module module,
                   const LoadOptions& options)
      : connection_(std::move(connection)),
        device_(std::move(device)),
        module_(std::move(module)),
        reload_{.threads = options.threads, .state = options.state},
        report_(session_.emplace(*connection_, check_).Load(device_, module_, options)) {}

  ~RemoteExecutable() override {
    if (!session_ || !session_->usable()) return;
    check_ = CheckFor([end = MonotonicTime() + kUnloadTimeout] { return MonotonicTime() > end; });
    // If this fails, closing the stream frees the same things a moment later.
    Catch([&] { session_->Unload(); }).IgnoreError();
  }

  const LoadReport& load_report() const override { return report_; }

  absl::StatusOr<RunResult> Run(std::span<const Tensor> inputs,
                                const CallOptions& options) override {
    RunResult result;
    FERRY_RETURN_IF_ERROR(
        Call(options, [&] { result = session_->Run(inputs, options); }, [] { return true; }));
    return result;
  }

  absl::StatusOr<BenchResult> Bench(std::span<const Tensor> inputs, const BenchOptions& bench,
                                    const CallOptions& options) override {
    BenchResult result;
    FERRY_RETURN_IF_ERROR(Call(
        options, [&] { session_->Bench(inputs, bench, options, result); },
        [&] { return result.samples_ms.empty(); }));
    return result;
  }

  absl::Status WriteState(size_t link, const Tensor& value, const CallOptions& options) override {
    const auto write = [&] {
      session_->State(link, {&value, 1}, options);
      held_.insert(link);
      lost_.erase(link);
    };
    return Call(options, write, [] { return true; }, /*needs_state=*/false);
  }

  absl::StatusOr<Tensor> ReadState(size_t link, const CallOptions& options) override {
    Tensor value;
    FERRY_RETURN_IF_ERROR(Call(
        options, [&] { value = session_->State(link, {}, options).outputs.at(0); },
        [] { return true; }));
    return value;
  }

 private:
  static WaitCheck CheckFor(std::function<bool()> cancelled) {
    return [cancelled = std::move(cancelled)] {
      if (cancelled && cancelled()) {
        throw Error(absl::StatusCode::kCancelled, "the call was cancelled");
      }
    };
  }

  // Makes `exchange` on a loaded session. `repeatable` says that the caller has seen none of it.
  absl::Status Call(const CallOptions& options, const std::function<void()>& exchange,
                    const std::function<bool()>& repeatable, bool needs_state = true) {
    WaitCheck check = CheckFor(options.cancelled);
    std::unique_lock lock(mutex_, std::defer_lock);
    const absl::Duration give_up = MonotonicTime() + options.queue_timeout;
    while (!lock.try_lock_for(absl::ToChronoMilliseconds(kCheckInterval))) {
      FERRY_RETURN_IF_ERROR(Catch(check));
      if (MonotonicTime() > give_up) return StillBusy(device_, options.queue_timeout);
    }
    check_ = std::move(check);

    // An exception from one of the caller's functions may have cut the last exchange short.
    if (session_ && !session_->usable()) DropSession();
    if (needs_state && !lost_.empty()) return StateLost("its session on " + device_ + " ended");
    if (session_) {
      const absl::Duration start = MonotonicTime();
      absl::Status status = Catch(exchange);
      if (session_->usable()) return status;
      DropSession();
      if (needs_state && !lost_.empty()) {
        return StateLost(
            absl::StrFormat("its session on %s ended (%s)", device_, status.message()));
      }
      if (!absl::IsUnavailable(status) || MonotonicTime() - start > kStaleSessionWindow ||
          !repeatable()) {
        return status;
      }
    }
    absl::Status status =
        Catch([&] { session_.emplace(*connection_, check_).Load(device_, module_, reload_); });
    const bool loaded = status.ok();
    if (loaded) status = Catch(exchange);
    if (!loaded || !session_->usable()) DropSession();
    return status;
  }

  void DropSession() {
    session_.reset();
    lost_.merge(held_);
    held_.clear();
  }

  const std::shared_ptr<Connection> connection_;
  const std::string device_;
  const Module module_;
  const LoadOptions reload_;

  std::timed_mutex mutex_;
  // Of the call in progress.
  WaitCheck check_ = [] {};
  // Empty once lost.
  std::optional<ClientSession> session_;
  // The links whose state that session holds, and those whose state went with an earlier one.
  std::set<size_t> held_, lost_;
  const LoadReport report_;
};

class RemoteDevice : public Device {
 public:
  RemoteDevice(std::shared_ptr<Connection> connection, proto::DeviceInfo info)
      : connection_(std::move(connection)), info_(std::move(info)) {}

  const proto::DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Module& module,
                                                   const LoadOptions& options) override {
    FERRY_RETURN_IF_ERROR(CheckBlobSizes(module));
    return Catch([&]() -> std::unique_ptr<Executable> {
      return std::make_unique<RemoteExecutable>(connection_, info_.id(), module, options);
    });
  }

 private:
  std::shared_ptr<Connection> connection_;
  proto::DeviceInfo info_;
};

class RemoteServer : public Server {
 public:
  explicit RemoteServer(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  absl::StatusOr<DeviceList> ListDevices() override {
    return Catch([&] {
      const proto::ListDevicesReply reply = connection_->ListDevices();
      CheckProtocols(OwnVersions(), reply.versions());
      return DeviceList{{reply.devices().begin(), reply.devices().end()},
                        {reply.notes().begin(), reply.notes().end()}};
    });
  }

  std::unique_ptr<Device> Open(const proto::DeviceInfo& info) override {
    return std::make_unique<RemoteDevice>(connection_, info);
  }

 private:
  std::shared_ptr<Connection> connection_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Connect(const ConnectOptions& options) {
  return Catch([&]() -> std::unique_ptr<Server> {
    auto server = std::make_unique<RemoteServer>(MakeConnection(options));
    OrThrow(server->ListDevices());
    return server;
  });
}

}  // namespace ferry
