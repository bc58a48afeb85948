// ModelService.

#include <grpcpp/server_builder.h>

#include "proto/model_service.grpc.pb.h"
#include "rpc/grpc_guard.h"
#include "rpc/stash.h"
#include "server/grpc_services.h"
#include "server/serving/publisher.h"

namespace ferry {
namespace {

class ModelService final : public ExtraService, public proto::ModelService::Service {
 public:
  explicit ModelService(Hub& hub) : hub_(hub) {}

  void Register(grpc::ServerBuilder& builder) override { builder.RegisterService(this); }

 private:
  using Context = grpc::ServerContext;

  WaitCheck CheckOf(const Context& context) const {
    return [this, &context] {
      if (hub_.lifecycle.phase != Lifecycle::Phase::kServing) OrThrow(HubShuttingDown());
      if (context.IsCancelled()) throw Error(absl::StatusCode::kCancelled, "the client has gone");
    };
  }

  grpc::Status Publish(Context* context, const proto::PublishRequest* request,
                       proto::ServedModel* reply) override {
    return Guarded(hub_.access, *context, Need::kUse, [&](const Caller& caller) {
      const WaitCheck check = CheckOf(*context);
      *reply = serving::Publish(hub_, *request, MapStashed(hub_.cache, request->manifest(), check),
                                caller.user, check);
    });
  }

  grpc::Status Rollback(Context* context, const proto::RollbackRequest* request,
                        proto::ServedModel* reply) override {
    return Guarded(hub_.access, *context, Need::kUse, [&](const Caller&) {
      *reply = serving::Rollback(hub_, *request, CheckOf(*context));
    });
  }

  grpc::Status Unpublish(Context* context, const proto::UnpublishRequest* request,
                         proto::Signal* /*reply*/) override {
    return Guarded(hub_.access, *context, Need::kUse,
                   [&](const Caller&) { serving::Unpublish(hub_, request->name()); });
  }

  grpc::Status Drain(Context* context, const proto::DrainRequest* request,
                     proto::Signal* /*reply*/) override {
    return Guarded(hub_.access, *context, Need::kAdminister,
                   [&](const Caller&) { serving::Drain(hub_, *request); });
  }

  grpc::Status ListModels(Context* context, const proto::Signal* /*request*/,
                          proto::ModelList* reply) override {
    return Guarded(hub_.access, *context, Need::kUse,
                   [&](const Caller&) { *reply = serving::ListModels(hub_); });
  }

  Hub& hub_;
};

}  // namespace

std::unique_ptr<ExtraService> MakeModelService(Hub& hub) {
  return std::make_unique<ModelService>(hub);
}

}  // namespace ferry
