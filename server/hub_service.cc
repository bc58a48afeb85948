// HubService. Control streams use gRPC's callbacks, so an idle agent costs no thread. Sessions do
// not: gRPC's callback threads nap when idle, which would add up to 100 ms to a call.

#include <grpcpp/server_builder.h>

#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "proto/hub_service.grpc.pb.h"
#include "rpc/grpc_guard.h"
#include "rpc/grpc_stream.h"
#include "rpc/stash.h"
#include "server/grpc_services.h"
#include "server/store/modules.h"

namespace ferry {
namespace {

// For a refusal to leave in. Meanwhile no other session is accepted.
constexpr absl::Duration kRefusalTime = absl::Milliseconds(100);

// Owns itself until gRPC has done with it. The fleet may hold it for longer.
class ControlStream final : public grpc::ServerBidiReactor<proto::AgentMessage, proto::HubMessage>,
                            public AgentLink {
 public:
  static ControlStream* Open(Hub& hub, grpc::CallbackServerContext& context) {
    const auto stream = std::make_shared<ControlStream>(hub, context);
    stream->self_ = stream;
    if (const auto caller = Catch([&] { return Admit(hub.access, context, Need::kJoin); });
        !caller.ok()) {
      stream->Close(caller.status());
    } else {
      stream->watch_.emplace(hub.access, *caller,
                             [self = stream.get()](const absl::Status& why) { self->Close(why); });
      stream->ReadNext();
    }
    return stream.get();
  }

  ControlStream(Hub& hub, grpc::CallbackServerContext& context) : hub_(hub), context_(context) {}

  void Send(proto::HubMessage message) override {
    const std::scoped_lock lock(mutex_);
    if (ending_) return;
    outbox_.push_back(std::move(message));
    if (outbox_.size() == 1) StartWrite(&outbox_.front());
  }

  void Close(const absl::Status& why) override {
    const std::scoped_lock lock(mutex_);
    if (ending_) {
      // A peer that takes nothing must not hold on to its call.
      if (!outbox_.empty()) context_.TryCancel();
      return;
    }
    ending_ = why;
    if (outbox_.empty()) Finish(Verdict(context_, why));
  }

 private:
  void ReadNext() {
    const std::scoped_lock lock(mutex_);
    if (!ending_) StartRead(&message_);
  }

  void OnReadDone(bool ok) override {
    const absl::Status status = ok ? Catch([&] { Handle(); }) : absl::CancelledError();
    status.ok() ? ReadNext() : Close(status);
  }

  void Handle() {
    if (name_.empty() != message_.has_hello()) Fail("protocol error: a join starts with one hello");
    if (message_.has_jobs())
      return hub_.fleet.Report(name_, *this, std::move(*message_.mutable_jobs()));
    if (!message_.has_hello()) return;
    if (hub_.lifecycle.phase != Lifecycle::Phase::kServing) OrThrow(HubShuttingDown());
    hub_.fleet.Join(message_.hello(), self_);
    name_ = message_.hello().name();
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    outbox_.pop_front();
    if (!ok && !ending_) ending_ = absl::CancelledError();
    if (ending_) {
      outbox_.clear();
      Finish(ToGrpc(*ending_));
    } else if (!outbox_.empty()) {
      StartWrite(&outbox_.front());
    }
  }

  void OnDone() override {
    watch_.reset();
    hub_.fleet.Leave(name_, *this);
    // Waits for any Close() that is still returning.
    mutex_.lock();
    mutex_.unlock();
    self_.reset();
  }

  Hub& hub_;
  grpc::CallbackServerContext& context_;
  std::shared_ptr<ControlStream> self_;
  std::optional<Access::Watch> watch_;
  // These two are only for gRPC's callbacks. The name is empty until the agent has joined.
  proto::AgentMessage message_;
  std::string name_;

  std::mutex mutex_;
  // The first is being written.
  std::deque<proto::HubMessage> outbox_;
  // The call is finished with this as soon as nothing is being written.
  std::optional<absl::Status> ending_;
};

using AttachCall = grpc::ServerAsyncReaderWriter<proto::SessionRequest, proto::SessionReply>;

// The hub's end of a session that an agent has dialled.
class Attachment final : public GrpcStream<proto::SessionRequest, proto::SessionReply, AttachCall> {
 public:
  ~Attachment() override {
    watch_.reset();
    if (arrived_) context_.TryCancel();
    operations_.Drain();
  }

  // Waits for the next call. False once the server has shut down.
  template <typename AsyncService>
  bool Accept(AsyncService& service, grpc::ServerCompletionQueue& arrivals) {
    service.RequestAttach(&context_, &call_, operations_.queue(), &arrivals, this);
    void* tag = nullptr;
    return arrivals.Next(&tag, &arrived_) && arrived_;
  }

  // Returns its ticket. Throws Error.
  std::string Admit(Access& access) {
    watch_.emplace(access, ferry::Admit(access, context_, Need::kJoin),
                   [this](const absl::Status&) { context_.TryCancel(); });
    return MetadataOf(context_, kTicketKey);
  }

  void Refuse(const absl::Status& why) {
    call_.Finish(ToGrpc(why), write_.Start());
    arrived_ = !operations_.Wait(write_, kRefusalTime);
  }

  void set_agent(std::string agent) { agent_ = std::move(agent); }

 private:
  AttachCall& call() override { return call_; }

  void ThrowWhyClosed() override {
    throw Error(
        absl::StatusCode::kUnavailable,
        absl::StrFormat("the hub lost its link to agent %s; check the agent and the network, "
                        "then try again",
                        agent_));
  }

  grpc::ServerContext context_;
  AttachCall call_{&context_};
  bool arrived_ = false;
  std::optional<Access::Watch> watch_;
  std::string agent_;
};

using Generated = proto::HubService;
using Methods =
    Generated::WithCallbackMethod_Join<Generated::WithAsyncMethod_Attach<Generated::Service>>;

class HubService final : public ExtraService, public Methods {
 public:
  explicit HubService(Hub& hub) : hub_(hub) {}

  void Register(grpc::ServerBuilder& builder) override {
    builder.RegisterService(this);
    arrivals_ = builder.AddCompletionQueue();
  }

  void Start() override {
    acceptor_ = std::jthread([this] { AcceptSessions(); });
  }

  void Stop() override {
    acceptor_.join();
    arrivals_->Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (arrivals_->Next(&tag, &ok)) {
    }
  }

 private:
  using Context = grpc::ServerContext;

  grpc::ServerBidiReactor<proto::AgentMessage, proto::HubMessage>* Join(
      grpc::CallbackServerContext* context) override {
    return ControlStream::Open(hub_, *context);
  }

  void AcceptSessions() {
    while (true) {
      auto attachment = std::make_unique<Attachment>();
      if (!attachment->Accept(*this, *arrivals_)) return;
      const auto hand_over = [&](const std::string& agent) -> std::unique_ptr<ClientStream> {
        attachment->set_agent(agent);
        return std::move(attachment);
      };
      const absl::Status status = Catch([&] {
        if (hub_.fleet.Attach(attachment->Admit(hub_.access), hand_over)) return;
        throw Error(absl::StatusCode::kNotFound, "no session waits with that ticket");
      });
      if (!status.ok() && attachment) attachment->Refuse(status);
    }
  }

  grpc::Status Forget(Context* context, const proto::ForgetRequest* request,
                      proto::Signal* /*reply*/) override {
    return Guarded(hub_.access, *context, Need::kAdminister,
                   [&](const Caller&) { hub_.fleet.Forget(request->agent()); });
  }

  grpc::Status AddRecord(Context* context, const proto::AddRecordRequest* request,
                         proto::Signal* /*reply*/) override {
    return Guarded(hub_.access, *context, Need::kUse, [&](const Caller& caller) {
      proto::BenchRecord record = request->record();
      record.set_user(caller.user);
      if (!request->has_manifest()) return hub_.history.Add(record, nullptr);
      const Module module = MapStashed(hub_.cache, request->manifest(),
                                       CheckFor([&] { return context->IsCancelled(); }));
      hub_.history.Add(record, &module);
    });
  }

  grpc::Status FindRecords(Context* context, const proto::RecordQuery* query,
                           proto::RecordList* reply) override {
    return Guarded(hub_.access, *context, Need::kUse, [&](const Caller&) {
      for (proto::BenchRecord& record : hub_.history.Find(*query)) {
        *reply->add_records() = std::move(record);
      }
    });
  }

  grpc::Status ReadManifest(Context* context, const proto::ReadManifestRequest* request,
                            proto::Manifest* reply) override {
    return Guarded(hub_.access, *context, Need::kUse, [&](const Caller&) {
      *reply = ferry::ReadManifest(hub_.database, request->module_hash());
    });
  }

  grpc::Status ReadBlob(Context* context, const proto::ReadBlobRequest* request,
                        proto::BlobPiece* reply) override {
    return Guarded(hub_.access, *context, Need::kUse, [&](const Caller&) {
      reply->set_data(ReadBlobPiece(hub_.database, request->hash(), request->piece()));
    });
  }

  grpc::Status AddProfile(Context* context, const proto::Profile* request,
                          proto::Signal* /*reply*/) override {
    return Guarded(hub_.access, *context, Need::kUse, [&](const Caller& caller) {
      proto::Profile profile = *request;
      profile.set_user(caller.user);
      hub_.history.AddProfile(profile);
    });
  }

  Hub& hub_;
  std::unique_ptr<grpc::ServerCompletionQueue> arrivals_;
  std::jthread acceptor_;
};

}  // namespace

std::unique_ptr<ExtraService> MakeHubService(Hub& hub) { return std::make_unique<HubService>(hub); }

}  // namespace ferry
