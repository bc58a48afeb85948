#include "rpc/remote.h"

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "common/module_file.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/client_session.h"
#include "rpc/connection.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

// A session that was lost between calls shows it at once, so a call that loses an old session this
// soon is made again on a new one. A later loss is the call's own, and is reported.
constexpr absl::Duration kStaleSessionWindow = absl::Seconds(1);
// How long a destructor waits for the server to free what the session held.
constexpr absl::Duration kUnloadTimeout = absl::Seconds(1);

class RemoteExecutable : public Executable {
 public:
  RemoteExecutable(std::shared_ptr<Connection> connection, std::string device, Module module,
                   const LoadOptions& options)
      : connection_(std::move(connection)),
        device_(std::move(device)),
        module_(std::move(module)),
        reload_{.threads = options.threads, .state = options.state, .title = options.title},
        check_(CheckFor(options.cancelled)),
        report_(Load(options)) {}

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

  absl::StatusOr<ProfileResult> Profile(std::span<const Tensor> inputs, int runs,
                                        const CallOptions& options) override {
    ProfileResult result;
    FERRY_RETURN_IF_ERROR(Call(
        options, [&] { result = session_->Profile(inputs, runs, options); }, [] { return true; }));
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
  LoadReport Load(const LoadOptions& options) {
    return session_.emplace(connection_->OpenStream(check_), check_)
        .Load(device_, module_, options);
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
    absl::Status status = Catch([&] { Load(reload_); });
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
  WaitCheck check_;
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
      : connection_(std::move(connection)) {
    proto::ListDevicesRequest greeting;
    greeting.set_versions_only(true);
    const proto::ListDevicesReply reply = Ask(greeting);
    versions_ = reply.versions();
    is_hub_ = reply.hub();
  }

  absl::StatusOr<DeviceList> ListDevices() override { return List({}); }

  absl::StatusOr<DeviceList> ListCandidates(const std::string& selector) override {
    proto::ListDevicesRequest request;
    request.set_only(selector);
    return List(request);
  }

  absl::StatusOr<DeviceList> Pick(const std::string& selector) override {
    proto::ListDevicesRequest request;
    request.set_only(selector);
    request.set_pick(selector);
    return List(request);
  }

  std::unique_ptr<Device> Open(const proto::DeviceInfo& info) override {
    return std::make_unique<RemoteDevice>(connection_, info);
  }

  std::shared_ptr<Connection> connection() override {
    CheckServerSpeaks(kProtocolOfHubs, "this command", versions_);
    return connection_;
  }

  bool is_hub() const override { return is_hub_; }

 private:
  proto::ListDevicesReply Ask(proto::ListDevicesRequest request) {
    *request.mutable_versions() = OwnVersions();
    auto reply = connection_->Call<proto::ListDevicesReply>("DeviceService/ListDevices", request);
    CheckProtocols(request.versions(), reply.versions());
    return reply;
  }

  absl::StatusOr<DeviceList> List(const proto::ListDevicesRequest& request) {
    return Catch([&] {
      const proto::ListDevicesReply reply = Ask(request);
      DeviceList list = {{reply.devices().begin(), reply.devices().end()},
                         {reply.notes().begin(), reply.notes().end()},
                         {reply.agents().begin(), reply.agents().end()},
                         reply.picked()};
      // An agent that is too old to list itself.
      if (!reply.hub() && list.agents.empty() && !list.devices.empty()) {
        proto::AgentInfo& agent = list.agents.emplace_back();
        agent.set_name(AgentOf(list.devices.front().id()));
        *agent.mutable_versions() = reply.versions();
        agent.set_online(true);
      }
      return list;
    });
  }

  std::shared_ptr<Connection> connection_;
  proto::Versions versions_;
  bool is_hub_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Connect(const ConnectOptions& options) {
  return Catch([&]() -> std::unique_ptr<Server> {
    return std::make_unique<RemoteServer>(MakeConnection(options));
  });
}

}  // namespace ferry
