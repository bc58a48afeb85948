#include "device_agents/agent/worker.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/status.h"
#include "device_agents/agent/channel.h"
#include "device_agents/agent/confine/inheritance.h"
#include "device_agents/runtime/devices.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/worker.pb.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

using proto::SessionReply;
using proto::WorkerRequest;

constexpr size_t kSamplesPerMessage = kChunkBytes / sizeof(double);
// Well within the grace that the agent adds to a timeout.
constexpr absl::Duration kHeartbeatInterval = absl::Milliseconds(200);

class Worker {
 public:
  Worker(FileDescriptor socket, const AgentFlags& flags)
      : channel_(std::move(socket)), flags_(flags) {}

  // Ends by throwing, once the channel has closed.
  [[noreturn]] void Serve() {
    while (true) {
      WorkerRequest request;
      channel_.Receive(request);
      if (const absl::Status status = Catch([&] { Answer(request); }); !status.ok()) {
        Reply(FailureReply(status));
      }
    }
  }

 private:
  void Answer(const WorkerRequest& request) {
    switch (request.kind_case()) {
      case WorkerRequest::kListDevices: return ListDevices(request.list_devices());
      case WorkerRequest::kLoad: return Load(request.load());
      case WorkerRequest::kStage: return Stage(request.stage());
      case WorkerRequest::kRun: return Run(request.run());
      case WorkerRequest::kBench: return Bench(request.bench());
      case WorkerRequest::kProfile: return Profile(request.profile());
      case WorkerRequest::kState: return State(request.state());
      case WorkerRequest::KIND_NOT_SET: Bug("an empty request to a worker");
    }
  }

  void ListDevices(const std::string& kind) {
    FoundDevices found = LocalDevices(kind, flags_.name, flags_.labels, flags_.cpu);
    // To learn what the system allows. Until now a driver was free, as it may have to make its
    // devices.
    if (!found.devices.empty()) {
      for (const std::string& gap : Confine(kind, flags_.confinement))
        found.notes.push_back(kUnconfinedNote + gap);
    }
    proto::WorkerReply reply;
    proto::ListDevicesReply& list = *reply.mutable_devices();
    for (const auto& device : found.devices) *list.add_devices() = device->info();
    list.mutable_notes()->Add(found.notes.begin(), found.notes.end());
    channel_.Send(reply);
  }

  void Load(const proto::LoadRequest& request) {
    const std::string kind = KindOf(request.device());
    Confine(kind, flags_.confinement);
    Module module{.manifest = request.manifest()};
    for (const proto::BlobInfo& blob : module.manifest.blobs()) {
      module.blobs.push_back(
          blob.bytes() == 0
              ? Bytes()
              : OrThrow(MapFile(channel_.ReceiveDescriptors(1).front(), blob.hash())));
    }
    const std::unique_ptr<Device> device =
        OpenLocalDevice(request.device(), flags_.labels, flags_.cpu);
    if (!device) {
      throw Error(
          absl::StatusCode::kUnavailable,
          absl::StrFormat("device %s has gone, or its driver needs what a confined worker lacks; "
                          "restart the agent, if need be with --driver-path or --no-confine",
                          request.device()));
    }
    LoadOptions options{.threads = request.threads()};
    for (const proto::StateLink& link : request.state())
      options.state.push_back({link.input(), link.output()});
    executable_ = OrThrow(device->Load(module, options));
    FinishConfining(kind, flags_.confinement);
    Reply(LoadedReply(executable_->load_report()));
  }

  void Stage(const WorkerRequest::Stage& request) {
    staged_.clear();
    std::vector<Bytes> room;
    for (const int64_t size : request.sizes()) room.push_back(Bytes::Allocate(size));
    SessionReply reply;
    reply.mutable_proceed();
    Reply(std::move(reply));
    for (Bytes& bytes : room) channel_.ReceiveBytes(bytes.mutable_data(), bytes.size());
    staged_ = std::move(room);
  }

  std::vector<Tensor> TakeInputs(const TensorMessages& messages) {
    return UnpackTensors(messages, std::exchange(staged_, {}));
  }

  void Run(const proto::RunRequest& request) {
    SendOutputs(
        OrThrow(executable_->Run(TakeInputs(request.inputs()), ToCallOptions(request.limits()))));
  }

  void State(const proto::StateRequest& request) {
    const std::vector<Tensor> values = TakeInputs(request.inputs());
    const CallOptions options = ToCallOptions(request.limits());
    if (values.empty())
      return SendOutputs({{OrThrow(executable_->ReadState(request.link(), options))}});
    if (values.size() > 1) Fail("a state is one tensor, but %d were sent", values.size());
    OrThrow(executable_->WriteState(request.link(), values[0], options));
    SendOutputs({});
  }

  void SendOutputs(const RunResult& result) {
    SessionReply reply;
    reply.mutable_ran()->set_device_time_ns(absl::ToInt64Nanoseconds(result.device_time));
    const std::vector<Bytes> following =
        PackTensors(result.outputs, *reply.mutable_ran()->mutable_outputs());
    Reply(std::move(reply));
    for (const Bytes& bytes : following) channel_.SendBytes(bytes.view());
  }

  // The agent cannot see one execution end and the next begin, but the runtime looks for
  // cancellation in between, and as it keeps a pace. Each message wakes the agent, so there are
  // few.
  CallOptions ForManyRuns(const proto::CallLimits& limits) {
    CallOptions options = ToCallOptions(limits);
    if (!limits.has_timeout_ns()) return options;
    options.cancelled = [this, last = MonotonicTime()]() mutable {
      if (MonotonicTime() - last >= kHeartbeatInterval) {
        proto::WorkerReply reply;
        reply.mutable_heartbeat();
        channel_.Send(reply);
        last = MonotonicTime();
      }
      return false;
    };
    return options;
  }

  void Profile(const proto::ProfileRequest& request) {
    SessionReply reply;
    *reply.mutable_profiled() = ToReply(OrThrow(executable_->Profile(
        TakeInputs(request.inputs()), request.runs(), ForManyRuns(request.limits()))));
    Reply(std::move(reply));
  }

  void Bench(const proto::BenchRequest& request) {
    BenchOptions bench = ToBenchOptions(request);
    std::optional<Conditions> conditions;
    bench.on_conditions = [&](const Conditions& read) { conditions = read; };
    bench.on_samples = [&](std::span<const double> samples) {
      SendSamples(samples, std::exchange(conditions, std::nullopt));
    };
    const BenchResult result = OrThrow(
        executable_->Bench(TakeInputs(request.inputs()), bench, ForManyRuns(request.limits())));
    SessionReply reply;
    reply.mutable_benched()->set_first_run_ns(absl::ToInt64Nanoseconds(result.first_run));
    reply.mutable_benched()->set_peak_memory_bytes(result.peak_memory_bytes);
    Reply(std::move(reply));
  }

  void SendSamples(std::span<const double> samples, const std::optional<Conditions>& conditions) {
    for (size_t at = 0; at < samples.size(); at += kSamplesPerMessage) {
      const auto part = samples.subspan(at, std::min(kSamplesPerMessage, samples.size() - at));
      SessionReply reply;
      proto::Samples& batch = *reply.mutable_samples();
      batch.mutable_ms()->Add(part.begin(), part.end());
      if (conditions && at + part.size() == samples.size()) {
        batch.set_elapsed_ns(absl::ToInt64Nanoseconds(conditions->elapsed));
        if (conditions->temperature_c) batch.set_temperature_c(*conditions->temperature_c);
        if (conditions->clock_mhz) batch.set_clock_mhz(*conditions->clock_mhz);
        if (conditions->other_load) batch.set_other_load(*conditions->other_load);
      }
      Reply(std::move(reply));
    }
  }

  void Reply(SessionReply for_client) {
    proto::WorkerReply reply;
    *reply.mutable_for_client() = std::move(for_client);
    channel_.Send(reply);
  }

  Channel channel_;
  const AgentFlags& flags_;
  std::unique_ptr<Executable> executable_;
  std::vector<Bytes> staged_;
};

}  // namespace

void WorkerMain(FileDescriptor socket, const AgentFlags& flags) {
  ForgetInheritance(socket.get());
  Worker(std::move(socket), flags).Serve();
}

}  // namespace ferry
