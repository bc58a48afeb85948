#include "server/relay.h"

#include <memory>
#include <optional>
#include <utility>

#include "device_agents/runtime/watchdog.h"
#include "rpc/blob_transfer.h"
#include "rpc/client_session.h"
#include "rpc/server_session.h"

namespace ferry {
namespace {

using proto::SessionReply;
using proto::SessionRequest;

// For an agent to free what a session held. If it does not, closing the stream does.
constexpr absl::Duration kUnloadTimeout = absl::Seconds(1);

// Counts as a failure unless it is marked otherwise.
struct Attempt {
  ~Attempt() { counts.failures += succeeded ? 0 : 1; }

  Activity::Counts& counts;
  bool succeeded = false;
};

class Session : public ServerSession {
 public:
  Session(Hub& hub, ServerStream& stream)
      : ServerSession(hub.lifecycle, stream), hub_(hub), counts_(hub.activity.counts) {
    ++counts_.open_sessions;
  }
  ~Session() override { --counts_.open_sessions; }

 private:
  void Load(proto::LoadRequest& request) override {
    ++counts_.loads;
    Attempt attempt = {counts_};
    Fleet::Route route = hub_.fleet.Dial(request.device(), caller().user, check_);
    count_ = std::move(route.count);
    agent_.emplace(std::move(route.stream), check_);
    KeepVariantFor(route.device, *request.mutable_manifest());
    // Once the agent has the blobs they may be evicted here, so the lease ends with the load.
    const std::unique_ptr<BlobCache::Lease> lease = Receive(request.manifest());

    LoadOptions options = {.threads = request.threads(), .title = request.title()};
    for (const proto::StateLink& link : request.state()) {
      options.state.push_back({link.input(), link.output()});
    }
    const LoadReport report =
        agent_->Load(request.device(), lease->Map(request.manifest()), options);
    counts_.bytes_to_agents += report.uploaded_bytes;
    about_ = {.device = request.device(), .user = caller().user, .model = request.title()};
    between_calls_ = true;
    attempt.succeeded = true;
    Write(LoadedReply(report));
  }

  void Stash(const proto::Manifest& manifest) override {
    stash_ = Receive(manifest);
    SessionReply reply;
    reply.mutable_stashed();
    Write(reply);
  }

  std::unique_ptr<BlobCache::Lease> Receive(const proto::Manifest& manifest) {
    std::unique_ptr<BlobCache::Lease> lease = ReceiveBlobs(hub_.cache, manifest);
    for (const uint32_t index : lease->missing()) {
      counts_.bytes_from_clients +=
          static_cast<int64_t>(manifest.blobs(static_cast<int>(index)).bytes());
    }
    return lease;
  }

  void Call(SessionRequest& request) override {
    if (!agent_) Fail("protocol error: a call before any module is loaded");
    ++(request.has_bench() || request.has_profile() ? counts_.benches : counts_.runs);
    Attempt attempt = {counts_};
    between_calls_ = false;
    agent_->Send(request);
    const SessionReply last = PassOnUntilLast(request);
    if (last.failure().ends_session()) OrThrow(ToStatus(last.failure()));
    Write(last);
    PassOnOutputs(last.ran());
    between_calls_ = true;
    counts_.queue_time_ns += last.ran().queue_time_ns() + last.benched().queue_time_ns();
    attempt.succeeded = !last.has_failure();
  }

  SessionReply PassOnUntilLast(const SessionRequest& request) {
    while (true) {
      SessionReply reply = agent_->Receive();
      if (!reply.has_proceed() && !reply.has_queued() && !reply.has_samples()) return reply;
      if (!reply.has_queued() || ClientSpeaks(kProtocolOfHubs)) Write(reply);
      if (reply.has_proceed()) PassOnInputs(InputsOf(request));
      if (reply.has_samples()) {
        (feed_ ? *feed_ : feed_.emplace(hub_.activity, about_)).Add(reply.samples());
      }
    }
  }

  void PassOnInputs(const TensorMessages& inputs) {
    for (int64_t awaited : FollowingSizes(inputs)) {
      while (awaited > 0) {
        const SessionRequest& part = ReadChunk(awaited);
        agent_->Send(part);
        awaited -= std::ssize(part.chunk());
      }
    }
  }

  void PassOnOutputs(const proto::RunReply& ran) {
    for (int64_t awaited : FollowingSizes(ran.outputs())) {
      while (awaited > 0) {
        const SessionReply part = agent_->Receive();
        if (part.has_failure()) OrThrow(ToStatus(part.failure()));
        CheckChunk(part.chunk(), awaited);
        Write(part);
        awaited -= std::ssize(part.chunk());
      }
    }
  }

  void Unload() override {
    if (std::exchange(between_calls_, false)) {
      give_up_ = MonotonicTime() + kUnloadTimeout;
      Catch([&] { agent_->Unload(); }).IgnoreError();
      give_up_ = absl::InfiniteDuration();
    }
    agent_.reset();
    feed_.reset();
    count_.reset();
    stash_.reset();
  }

  void Check() override {
    ServerSession::Check();
    if (MonotonicTime() > give_up_) throw Error(absl::StatusCode::kDeadlineExceeded, "no answer");
  }

  Hub& hub_;
  Activity::Counts& counts_;
  const WaitCheck check_ = [this] { Check(); };
  absl::Duration give_up_ = absl::InfiniteDuration();
  std::unique_ptr<BlobCache::Lease> stash_;

  // While a module is loaded.
  std::optional<ClientSession> agent_;
  bool between_calls_ = false;
  std::shared_ptr<const void> count_;
  Activity::Benchmark about_;
  std::optional<Activity::Feed> feed_;
};

}  // namespace

void Relay::Serve(ServerStream& stream) { Session(hub_, stream).Serve(); }

}  // namespace ferry
