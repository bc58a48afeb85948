#include "device_agents/agent/session.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "common/hash.h"
#include "common/host_limits.h"
#include "common/status.h"
#include "device_agents/runtime/variant.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/worker.pb.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

using absl::StatusCode;
using proto::SessionReply;
using proto::SessionRequest;
using proto::WorkerRequest;

// The runtime applies a timeout itself between kernels. A worker that stays silent this much longer
// is inside one, and is killed. It covers the work around an execution, such as taking memory.
constexpr absl::Duration kTimeoutGrace = absl::Seconds(1);

// An error that leaves the session as it was. Any other ends it.
class Refusal : public Error {
 public:
  explicit Refusal(const absl::Status& status)
      : Error(status.code(), std::string(status.message())) {}
};

[[noreturn]] void ClientGone() { throw Error(StatusCode::kCancelled, "the client has gone"); }

[[noreturn]] void ShuttingDown() {
  throw Error(StatusCode::kUnavailable, "the agent is shutting down; try again when it is back");
}

// Keeps only the variant that will run, and empties the blobs that it does not use, so that a
// module for several targets costs no more to send than a module for one.
void KeepVariant(proto::Manifest& manifest, proto::Variant variant) {
  std::vector<bool> used(manifest.blobs_size());
  const auto use = [&](uint32_t blob) {
    if (blob < used.size()) used[blob] = true;
  };
  use(variant.code_blob());
  for (const proto::Buffer& buffer : variant.buffers()) {
    if (buffer.has_constant()) use(buffer.constant().blob());
  }
  for (int index = 0; index < manifest.blobs_size(); ++index) {
    if (used[index]) continue;
    manifest.mutable_blobs(index)->set_hash(Sha256(""));
    manifest.mutable_blobs(index)->set_bytes(0);
  }
  manifest.clear_variants();
  *manifest.add_variants() = std::move(variant);
}

class Session {
 public:
  Session(Machine& machine, ServerStream& stream) : machine_(machine), stream_(stream) {}

  void Serve() {
    SessionRequest request;
    for (bool open = true; open && stream_.Read(request);) {
      // Counted before the phase is read, so that a drain either sees it or refuses it.
      ++machine_.exchanges_in_progress;
      if (const absl::Status status = Catch([&] { Exchange(request); }); !status.ok()) {
        // First, so that the client can count on the worker having gone.
        Unload();
        stream_.Write(FailureReply(status, /*ends_session=*/true));
        open = false;
      }
      --machine_.exchanges_in_progress;
    }
  }

 private:
  void Exchange(SessionRequest& request) {
    if (machine_.phase != Machine::Phase::kServing) ShuttingDown();
    if (greeted_ == request.has_hello()) Fail("protocol error: a session starts with one hello");
    try {
      Answer(request);
    } catch (const Refusal& refusal) {
      Write(FailureReply({refusal.code(), refusal.what()}));
    } catch (const ChannelClosed&) {
      throw worker_->Explain(machine_.devices[device_].id());
    }
  }

  void Answer(SessionRequest& request) {
    switch (request.kind_case()) {
      case SessionRequest::kHello: return Greet(request.hello());
      case SessionRequest::kLoad: return Load(*request.mutable_load());
      case SessionRequest::kRun: return Run(*request.mutable_run());
      case SessionRequest::kBench: return Bench(*request.mutable_bench());
      case SessionRequest::kState: return State(*request.mutable_state());
      case SessionRequest::kUnload: {
        Unload();
        SessionReply reply;
        reply.mutable_unloaded();
        return Write(reply);
      }
      case SessionRequest::kChunk: Fail("protocol error: a chunk that nothing awaits");
      case SessionRequest::KIND_NOT_SET:
        Unsupported("the server (TensorFerry %s) does not know this request; upgrade the server",
                    OwnVersions().release());
    }
  }

  void Greet(const proto::Versions& client) {
    SessionReply reply;
    *reply.mutable_hello() = OwnVersions();
    CheckProtocols(client, reply.hello());
    greeted_ = true;
    Write(reply);
  }

  void Load(proto::LoadRequest& request) {
    Unload();
    CheckModuleFormat(request.module_format(), OwnVersions());
    device_ = FindDevice(request.device());
    proto::Manifest& manifest = *request.mutable_manifest();
    KeepVariant(manifest,
                manifest.variants(OrThrow(ChooseVariant(manifest, machine_.devices[device_]))));
    const std::vector<proto::BlobInfo> blobs(manifest.blobs().begin(), manifest.blobs().end());
    ReceiveBlobs(blobs);

    worker_ = machine_.spawner.Spawn([this] { Check(); });
    WorkerRequest load;
    load.mutable_load()->Swap(&request);
    worker_->channel().Send(load);
    for (const proto::BlobInfo& blob : blobs) {
      if (blob.bytes() > 0)
        worker_->channel().SendDescriptors(std::array{lease_->Open(blob).get()});
    }
    const SessionReply reply = FromWorker();
    if (reply.has_failure()) OrThrow(ToStatus(reply.failure()));
    Write(reply);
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

  void ReceiveBlobs(std::span<const proto::BlobInfo> blobs) {
    lease_ = machine_.cache.Reserve(blobs, [this] { Check(); });
    SessionReply reply;
    proto::MissingBlobs& missing = *reply.mutable_missing_blobs();
    for (const uint32_t index : lease_->missing()) {
      if (blobs[index].bytes() > 0) missing.add_blobs(index);
    }
    Write(reply);
    for (const uint32_t index : lease_->missing()) {
      lease_->Store(blobs[index], [this] { return ReadChunk(); });
    }
  }

  void Unload() {
    worker_.reset();
    lease_.reset();
  }

  void Run(proto::RunRequest& request) {
    ReceiveInputs(request.inputs());
    const CallOptions limits = ToCallOptions(request.limits());
    WorkerRequest run;
    run.mutable_run()->Swap(&request);
    PassOnOutputs(Execute(run, device_, limits));
  }

  void State(proto::StateRequest& request) {
    ReceiveInputs(request.inputs());
    const CallOptions limits = ToCallOptions(request.limits());
    WorkerRequest state;
    state.mutable_state()->Swap(&request);
    PassOnOutputs(Execute(state, device_, limits));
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

  void Bench(proto::BenchRequest& request) {
    ReceiveInputs(request.inputs());
    const CallOptions limits = ToCallOptions(request.limits());
    WorkerRequest bench;
    bench.mutable_bench()->Swap(&request);
    Write(Execute(bench, DeviceQueue::kWholeMachine, limits));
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
        const std::string_view chunk = ReadChunk();
        CheckChunk(chunk, awaited);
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
  SessionReply Execute(const WorkerRequest& call, DeviceQueue::Claim claim,
                       const CallOptions& limits) {
    DeviceQueue::Ticket ticket(machine_.queue, claim);
    AwaitTurn(ticket, limits.queue_timeout);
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
    return reply;
  }

  void AwaitTurn(DeviceQueue::Ticket& ticket, absl::Duration timeout) {
    const auto check = [this] {
      if (machine_.phase != Machine::Phase::kServing) ShuttingDown();
      Check();
    };
    if (ticket.AwaitTurn(timeout, check)) return;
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

  // Throws if the work in progress must stop.
  void Check() {
    if (stream_.Abandoned()) ClientGone();
    if (machine_.phase == Machine::Phase::kStopping) ShuttingDown();
    if (MonotonicTime() - last_heard_ > timeout_ + kTimeoutGrace) throw TimeoutError(timeout_);
  }

  // Valid until the next call. Empty if the client sent something else.
  std::string_view ReadChunk() {
    Check();
    if (!stream_.Read(chunk_)) ClientGone();
    return chunk_.chunk();
  }

  void Write(const SessionReply& reply) {
    if (!stream_.Write(reply)) ClientGone();
  }

  Machine& machine_;
  ServerStream& stream_;
  bool greeted_ = false;
  SessionRequest chunk_;

  // While a module is loaded.
  int device_ = 0;
  std::unique_ptr<BlobCache::Lease> lease_;
  std::unique_ptr<WorkerProcess> worker_;

  // Finite only while the worker executes.
  absl::Duration timeout_ = absl::InfiniteDuration();
  // When the worker last spoke, or was given a call.
  absl::Duration last_heard_;
};

}  // namespace

void ServeSession(Machine& machine, ServerStream& stream) { Session(machine, stream).Serve(); }

}  // namespace ferry
