// GRPCInferenceService. ModelInfer is asynchronous: one thread takes every request, and a replica's
// thread answers it, so a request that waits costs no thread.

#include <grpcpp/server_builder.h>

#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>

#include "proto/inference.grpc.pb.h"
#include "rpc/grpc_guard.h"
#include "server/grpc_services.h"
#include "server/serving/protocol.h"

namespace ferry {
namespace {

using inference::ModelInferRequest;
using inference::ModelRequest;
using Context = grpc::ServerContext;
using InferStream =
    grpc::ServerReaderWriter<inference::ModelStreamInferResponse, ModelInferRequest>;

// Places for calls to arrive in. gRPC holds any more until one is free.
constexpr int kOpenCalls = 64;

// Writes a stream's answers in order, while its requests are still being read.
class Answers {
 public:
  struct Pending {
    std::string id;
    std::shared_ptr<void> exchange;
    std::future<serving::Inferred> answer;
  };

  explicit Answers(InferStream& stream) : stream_(stream) {}
  // Writes all that are left.
  ~Answers() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  // Waits while too many are unwritten, which slows a client that sends faster than it is served.
  void Add(Pending answer) {
    std::unique_lock lock(mutex_);
    pending_.push_back(std::move(answer));
    changed_.notify_all();
    changed_.wait(lock, [&] { return pending_.size() < kWindow; });
  }

 private:
  static constexpr size_t kWindow = 64;

  void WriteAll() {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closed_ || !pending_.empty(); });
      if (pending_.empty()) return;
      auto [id, exchange, future] = std::move(pending_.front());
      pending_.pop_front();
      changed_.notify_all();
      lock.unlock();

      inference::ModelStreamInferResponse reply;
      if (serving::Inferred answer = future.get(); answer.ok()) {
        *reply.mutable_infer_response() = *std::move(answer);
      } else {
        reply.set_error_message(std::string(answer.status().message()));
        reply.mutable_infer_response()->set_id(id);
      }
      stream_.Write(reply);
    }
  }

  InferStream& stream_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Pending> pending_;
  bool closed_ = false;
  std::jthread writer_{[this] { WriteAll(); }};
};

using Generated = inference::GRPCInferenceService;

class InferenceService final : public ExtraService,
                               public Generated::WithRawMethod_ModelInfer<Generated::Service> {
 public:
  explicit InferenceService(Hub& hub) : hub_(hub) {}

  void Register(grpc::ServerBuilder& builder) override {
    builder.RegisterService(this);
    events_ = builder.AddCompletionQueue();
  }

  void Start() override {
    for (int i = 0; i < kOpenCalls; ++i) AwaitCall();
    thread_ = std::jthread([this] { HandleEvents(); });
  }

  void Stop() override {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    events_->Shutdown();
    lock.unlock();
    thread_.join();
  }

 private:
  // It lives for as long as it has an event pending. The address of each event is its tag.
  struct Call {
    struct Event {
      std::shared_ptr<Call> call;
    };
    // The first is its arrival, and then the sending of its answer.
    Event step, end;
    bool arrived = false;

    Context context;
    // Were gRPC to decode it, a refusal would not say why.
    grpc::ByteBuffer request;
    grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer{&context};
    std::shared_ptr<std::atomic<bool>> has_ended = std::make_shared<std::atomic<bool>>();
    std::shared_ptr<void> exchange;
  };

  void AwaitCall() {
    const auto call = std::make_shared<Call>();
    call->step.call = call->end.call = call;
    call->context.AsyncNotifyWhenDone(&call->end);
    RequestModelInfer(&call->context, &call->request, &call->writer, events_.get(), events_.get(),
                      &call->step);
  }

  void HandleEvents() {
    void* tag = nullptr;
    for (bool ok = false; events_->Next(&tag, &ok);) {
      const std::shared_ptr<Call> call = std::move(static_cast<Call::Event*>(tag)->call);
      if (tag == &call->end) *call->has_ended = true;
      if (tag == &call->end || std::exchange(call->arrived, true)) continue;
      // A call that never came has no end.
      if (!ok) call->end.call.reset();
      const std::scoped_lock lock(mutex_);
      if (!ok || stopped_) continue;
      AwaitCall();
      call->step.call = call;
      Begin(call.get());
    }
  }

  void Begin(Call* call) {
    const auto finish = [call](const serving::Inferred& answer) {
      grpc::ByteBuffer reply;
      bool is_own = false;
      const absl::Status status =
          answer.ok() ? FromGrpc(proto::BoundedTraits::Serialize(*answer, &reply, &is_own))
                      : answer.status();
      call->writer.Finish(reply, Verdict(call->context, status), &call->step);
    };
    const auto caller = Catch([&] { return Admit(hub_.access, call->context, Need::kInfer); });
    if (!caller.ok()) return finish(caller.status());
    auto request = std::make_shared<ModelInferRequest>();
    const grpc::Status decoded = proto::BoundedTraits::Deserialize(&call->request, request.get());
    if (!decoded.ok()) return finish(FromGrpc(decoded));
    call->exchange = hub_.lifecycle.BeginExchange();
    const absl::Duration timeout = absl::FromChrono(call->context.deadline()) - absl::Now();
    serving::Infer(hub_, std::move(request), {*caller, timeout, call->has_ended}, finish);
  }

  grpc::Status ModelStreamInfer(Context* context, InferStream* stream) override {
    return Guarded(hub_.access, *context, Need::kInfer, [&](const Caller& caller) {
      const Access::Watch watch(hub_.access, caller,
                                [&](const absl::Status&) { context->TryCancel(); });
      Answers answers(*stream);
      while (true) {
        const auto request = std::make_shared<ModelInferRequest>();
        if (!OrThrow(ReadMessage(*stream, *request))) return;
        if (hub_.lifecycle.phase != Lifecycle::Phase::kServing) OrThrow(HubShuttingDown());
        answers.Add({request->id(), hub_.lifecycle.BeginExchange(),
                     serving::Infer(hub_, request, {caller})});
      }
    });
  }

  template <typename Body>
  grpc::Status Answer(Context* context, const Body& body) {
    return Guarded(hub_.access, *context, Need::kInfer, [&](const Caller&) { body(); });
  }

  grpc::Status ServerLive(Context* context, const inference::Empty* /*request*/,
                          inference::ServerLiveResponse* reply) override {
    return Answer(context, [&] { reply->set_live(true); });
  }

  grpc::Status ServerReady(Context* context, const inference::Empty* /*request*/,
                           inference::ReadyResponse* reply) override {
    return Answer(context, [&] { reply->set_ready(serving::ServerReady(hub_)); });
  }

  grpc::Status ModelReady(Context* context, const ModelRequest* request,
                          inference::ReadyResponse* reply) override {
    return Answer(context, [&] { reply->set_ready(serving::ModelReady(hub_, *request)); });
  }

  grpc::Status ServerMetadata(Context* context, const inference::Empty* /*request*/,
                              inference::ServerMetadataResponse* reply) override {
    return Answer(context, [&] { *reply = serving::ServerMetadata(); });
  }

  grpc::Status ModelMetadata(Context* context, const ModelRequest* request,
                             inference::ModelMetadataResponse* reply) override {
    return Answer(context, [&] { *reply = serving::ModelMetadata(hub_, *request); });
  }

  grpc::Status ModelConfig(Context* context, const ModelRequest* request,
                           inference::ModelConfigResponse* reply) override {
    return Answer(context, [&] { *reply = serving::ModelConfig(hub_, *request); });
  }

  grpc::Status ModelStatistics(Context* context, const ModelRequest* request,
                               inference::ModelStatisticsResponse* reply) override {
    return Answer(context, [&] { *reply = serving::ModelStatistics(hub_, *request); });
  }

  grpc::Status RepositoryIndex(Context* context, const inference::RepositoryIndexRequest* request,
                               inference::RepositoryIndexResponse* reply) override {
    return Answer(context, [&] { *reply = serving::RepositoryIndex(hub_, request->ready()); });
  }

  Hub& hub_;
  std::unique_ptr<grpc::ServerCompletionQueue> events_;
  // Nothing may be started on the queue once it is shut down.
  std::mutex mutex_;
  bool stopped_ = false;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<ExtraService> MakeInferenceService(Hub& hub) {
  return std::make_unique<InferenceService>(hub);
}

}  // namespace ferry
