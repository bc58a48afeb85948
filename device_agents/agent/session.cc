#include "device_agents/agent/session.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "common/host_limits.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/worker.pb.h"
#include "rpc/blob_transfer.h"
#include "rpc/protocol.h"
#include "rpc/server_session.h"

namespace ferry {
namespace {

using absl::StatusCode;
using proto::SessionReply;
using proto::SessionRequest;
using proto::WorkerRequest;

// The runtime applies a timeout itself between kernels. A worker that stays silent this much longer
// is inside one, and is killed. It covers the work around an execution, such as taking memory.
constexpr absl::Duration kTimeoutGrace = absl::Seconds(1);

constexpr size_t kMaxTitleCharacters = 200;

class Session : public ServerSession {
 public:
  Session(Machine& machine, ServerStream& stream)
      : ServerSession(machine.lifecycle, stream), machine_(machine) {}

 private:
  void Load(proto::LoadRequest& request) override {
    device_ = FindDevice(request.device());
    KeepVariantFor(machine_.devices[device_], *request.mutable_manifest());
    lease_ = ReceiveBlobs(machine_.cache, request.manifest());
    proto::Job about;
    about.set_device(request.device());
    about.set_user(caller().user);
    about.set_model(std::string(FirstCharacters(Printable(request.title()), kMaxTitleCharacters)));
    job_.emplace(machine_.queue, std::move(about));

    worker_ = machine_.spawner.Spawn([this] { Check(); });
    WorkerRequest load;
    load.mutable_load()->Swap(&request);
    WithWorker([&] {
      worker_->channel().Send(load);
      for (const proto::BlobInfo& blob : load.load().manifest().blobs()) {
        if (blob.bytes() > 0)
          worker_->channel().SendDescriptors(std::array{lease_->Open(blob).get()});
      }
      const SessionReply reply = FromWorker();
      if (reply.has_failure()) OrThrow(ToStatus(reply.failure()));
      Write(reply);
    });
  }

  void Call(SessionRequest& request) override {
    WithWorker([&] {
      ReceiveInputs(InputsOf(request));
      WorkerRequest call;
      if (request.has_run()) {
        call.mutable_run()->Swap(request.mutable_run());
        PassOnOutputs(Execute(call, "run", device_, call.run().limits()));
      } else if (request.has_state()) {
        call.mutable_state()->Swap(request.mutable_state());
        PassOnOutputs(Execute(call, "state", device_, call.state().limits()));
      } else if (request.has_profile()) {
        call.mutable_profile()->Swap(request.mutable_profile());
        Write(Execute(call, "profile", DeviceQueue::kWholeMachine, call.profile().limits()));
      } else {
        call.mutable_bench()->Swap(request.mutable_bench());
        Write(Execute(call, "bench", DeviceQueue::kWholeMachine, call.bench().limits()));
      }
    });
  }

  void Unload() override {
    worker_.reset();
    lease_.reset();
    job_.reset();
  }

  void Check() override {
    ServerSession::Check();
    if (job_) job_->CheckNotCancelled();
    if (MonotonicTime() - last_heard_ > timeout_ + kTimeoutGrace) throw TimeoutError(timeout_);
  }

  template <typename Body>
  void WithWorker(const Body& body) {
    try {
      body();
    } catch (const ChannelClosed&) {
      throw worker_->Explain(machine_.devices[device_].id());
    }
  }

  int FindDevice(const std::string& id) const {
    std::vector<std::string> ids;
    for (const proto::DeviceInfo& device : machine_.devices) ids.push_back(device.id());
    const auto found = std::ranges::find(ids, id);
    if (found == ids.end()) {
      throw Error(StatusCode::kNotFound,
                  absl::StrFormat("the agent has no device \"%s\"; it has %s", id,
                                  absl::StrJoin(ids, ", ")));
    }
    return static_cast<int>(found - ids.begin());
  }

  void PassOnOutputs(const SessionReply& reply) {
    const std::vector<int64_t> following = FollowingSizes(reply.ran().outputs());
    Write(reply);

    SessionReply part;
    for (const int64_t size : following) {
      for (int64_t at = 0; at < size; at += kChunkBytes) {
        std::string& chunk = *part.mutable_chunk();
        chunk.resize(std::min(kChunkBytes, size - at));
        worker_->channel().ReceiveBytes(chunk.data(), chunk.size());
        Write(part);
      }
    }
  }

  // Passes on the inputs that follow in chunks. The agent never holds more than one chunk of them,
  // and the call has no turn yet, so a slow link keeps nobody waiting.
  void ReceiveInputs(const TensorMessages& inputs) {
    if (!worker_) Fail("protocol error: a call before any module is loaded");
    if (worker_->Ended()) {
      throw Error(StatusCode::kUnavailable, "the session's worker was ended between calls");
    }
    const std::vector<int64_t> sizes = FollowingSizes(inputs);
    CheckRoom(inputs, /*large=*/!sizes.empty());
    if (sizes.empty()) return;
    Write(Stage(sizes));
    for (int64_t awaited : sizes) {
      while (awaited > 0) {
        const std::string& chunk = ReadChunk(awaited).chunk();
        worker_->channel().SendBytes(chunk);
        awaited -= static_cast<int64_t>(chunk.size());
      }
    }
  }

  void CheckRoom(const TensorMessages& inputs, bool large) const {
    int64_t needed = 0;
    for (const proto::TensorData& input : inputs) {
      if (__builtin_add_overflow(needed, DeclaredBytes(input), &needed)) needed = INT64_MAX;
    }
    // Asking the system takes longer than a whole small call.
    const int64_t free =
        std::min(Bytes::kMaxSize, large ? AvailableMemory().value_or(INT64_MAX) : INT64_MAX);
    const int64_t limit = machine_.input_limit_bytes;
    if (needed <= std::min(free, limit)) return;
    throw Refusal(absl::ResourceExhaustedError(absl::StrFormat(
        "the inputs need %d bytes, but %d are available on %s; use smaller inputs, or %s", needed,
        std::min(free, limit), machine_.devices[device_].id(),
        limit <= free ? "raise the agent's --max-input-size" : "free some memory there")));
  }

  SessionReply Stage(std::span<const int64_t> sizes) {
    WorkerRequest request;
    request.mutable_stage()->mutable_sizes()->Add(sizes.begin(), sizes.end());
    worker_->channel().Send(request);
    SessionReply reply = FromWorker();
    if (reply.has_failure()) throw Refusal(ToStatus(reply.failure()));
    return reply;
  }

  // Has the worker make the call in its turn, passes on any samples, and returns the last reply.
  SessionReply Execute(const WorkerRequest& call, const char* kind, DeviceQueue::Claim claim,
                       const proto::CallLimits& call_limits) {
    const CallOptions limits = ToCallOptions(call_limits);
    DeviceQueue::Ticket ticket(*job_, kind, claim);
    const int64_t waited_ns = absl::ToInt64Nanoseconds(AwaitTurn(ticket, limits.queue_timeout));
    // The turn must not pass on while a worker that is to be killed still runs.
    absl::Cleanup end_worker = [this] { worker_->End(); };
    timeout_ = limits.timeout;
    last_heard_ = MonotonicTime();
    worker_->channel().Send(call);
    SessionReply reply = FromWorker();
    for (; reply.has_samples(); reply = FromWorker()) {
      Check();
      Write(reply);
      // Time spent on a slow link is not the worker's.
      last_heard_ = MonotonicTime();
    }
    if (reply.failure().code() == static_cast<int>(StatusCode::kDeadlineExceeded))
      throw TimeoutError(timeout_);
    // A GPU's driver may have spoiled the whole process, so the next call gets a new one.
    if (reply.failure().code() == static_cast<int>(StatusCode::kAborted))
      OrThrow(ToStatus(reply.failure()));
    timeout_ = absl::InfiniteDuration();
    std::move(end_worker).Cancel();
    if (reply.has_ran()) reply.mutable_ran()->set_queue_time_ns(waited_ns);
    if (reply.has_benched()) reply.mutable_benched()->set_queue_time_ns(waited_ns);
    return reply;
  }

  absl::Duration AwaitTurn(DeviceQueue::Ticket& ticket, absl::Duration timeout) {
    job_->CheckNotCancelled();
    const auto tell = [this](const proto::Queued& place) {
      SessionReply reply;
      *reply.mutable_queued() = place;
      if (ClientSpeaks(kProtocolOfHubs)) Write(reply);
    };
    if (const auto waited = ticket.AwaitTurn(timeout, [this] { CheckServing(); }, tell))
      return *waited;
    // Frees the inputs.
    Stage({});
    throw Refusal(StillBusy(machine_.devices[device_].id(), timeout));
  }

  SessionReply FromWorker() {
    proto::WorkerReply reply;
    while (true) {
      worker_->channel().Receive(reply);
      last_heard_ = MonotonicTime();
      if (reply.has_for_client()) return std::move(*reply.mutable_for_client());
      Check();
    }
  }

  Machine& machine_;

  // While a module is loaded.
  int device_ = 0;
  std::unique_ptr<BlobCache::Lease> lease_;
  std::optional<DeviceQueue::Job> job_;
  std::unique_ptr<WorkerProcess> worker_;

  // Finite only while the worker executes.
  absl::Duration timeout_ = absl::InfiniteDuration();
  // When the worker last spoke, or was given a call.
  absl::Duration last_heard_;
};

}  // namespace

void ServeSession(Machine& machine, ServerStream& stream) { Session(machine, stream).Serve(); }

}  // namespace ferry
