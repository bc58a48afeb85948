// The calls of server/serving/protocol.h that describe things.

#include "common/status.h"
#include "common/version.h"
#include "rpc/inference_tensors.h"
#include "server/serving/protocol.h"

namespace ferry::serving {
namespace {

constexpr const char* kPlatform = "tensorferry";

void AddDims(const Port& port, size_t first, google::protobuf::RepeatedField<int64_t>& dims) {
  for (size_t i = first; i < port.shape.size(); ++i)
    dims.Add(port.shape[i].constant().value_or(-1));
}

void Fill(const Port& port, inference::TensorMetadata& message) {
  message.set_name(port.name);
  message.set_datatype(DatatypeOf(port.dtype));
  AddDims(port, 0, *message.mutable_shape());
}

template <typename Message>
void Configure(const Port& port, bool batched, Message& message) {
  message.set_name(port.name);
  inference::DataType type = inference::TYPE_INVALID;
  inference::DataType_Parse("TYPE_" + DatatypeOf(port.dtype), &type);
  message.set_data_type(type);
  AddDims(port, batched && !port.default_value ? 1 : 0, *message.mutable_dims());
}

void Fill(const Deployment& deployment, inference::ModelStatisticsResponse::Model& model) {
  const Deployment::Statistics sums = deployment.statistics();
  model.set_name(deployment.release().version.name());
  model.set_version(std::to_string(deployment.number()));
  model.set_last_inference(sums.last_ms);
  model.set_inference_count(sums.rows);
  model.set_execution_count(sums.executions);
  const auto set = [](auto* duration, int64_t count, absl::Duration time) {
    duration->set_count(count);
    duration->set_ns(absl::ToInt64Nanoseconds(time));
  };
  auto& times = *model.mutable_inference_stats();
  set(times.mutable_success(), sums.succeeded, sums.success_time);
  set(times.mutable_fail(), sums.failed, sums.failure_time);
  set(times.mutable_queue(), sums.succeeded, sums.queue_time);
  set(times.mutable_compute_infer(), sums.succeeded, sums.device_time);
  // The trip to the device and back is known only as a whole.
  set(times.mutable_compute_input(), sums.succeeded,
      std::max(sums.success_time - sums.queue_time - sums.device_time, absl::ZeroDuration()));
  set(times.mutable_compute_output(), sums.succeeded, absl::ZeroDuration());
}

}  // namespace

bool ServerReady(Hub& hub) {
  return hub.lifecycle.phase == Lifecycle::Phase::kServing && hub.models.has_started();
}

bool ModelReady(Hub& hub, const inference::ModelRequest& request) {
  const auto model = Catch([&] { return hub.models.Find(request.name(), request.version()); });
  return hub.lifecycle.phase == Lifecycle::Phase::kServing && model.ok() &&
         (*model)->Count().ready > 0;
}

inference::ServerMetadataResponse ServerMetadata() {
  inference::ServerMetadataResponse reply;
  reply.set_name(kPlatform);
  reply.set_version(Version());
  for (const char* extension : {"binary_tensor_data", "model_configuration", "statistics"}) {
    reply.add_extensions(extension);
  }
  return reply;
}

inference::ModelMetadataResponse ModelMetadata(Hub& hub, const inference::ModelRequest& request) {
  const auto model = hub.models.Find(request.name(), request.version());
  inference::ModelMetadataResponse reply;
  reply.set_name(request.name());
  reply.add_versions(std::to_string(model->number()));
  reply.set_platform(kPlatform);
  for (const Port& port : model->release().signature.inputs()) Fill(port, *reply.add_inputs());
  for (const Port& port : model->release().signature.outputs()) Fill(port, *reply.add_outputs());
  return reply;
}

inference::ModelConfigResponse ModelConfig(Hub& hub, const inference::ModelRequest& request) {
  const auto model = hub.models.Find(request.name(), request.version());
  const Release& release = model->release();
  inference::ModelConfigResponse reply;
  auto& config = *reply.mutable_config();
  config.set_name(request.name());
  config.set_platform(kPlatform);
  config.set_backend(kPlatform);
  if (release.batches()) config.set_max_batch_size(release.version.max_batch());
  for (const Port& port : release.signature.inputs()) {
    auto& input = *config.add_input();
    Configure(port, release.batches(), input);
    input.set_optional(port.default_value.has_value());
  }
  for (const Port& port : release.signature.outputs()) {
    Configure(port, release.batches(), *config.add_output());
  }
  return reply;
}

inference::ModelStatisticsResponse ModelStatistics(Hub& hub,
                                                   const inference::ModelRequest& request) {
  inference::ModelStatisticsResponse reply;
  if (!request.name().empty()) {
    Fill(*hub.models.Find(request.name(), request.version()), *reply.add_model_stats());
    return reply;
  }
  for (const Catalogue::Entry& entry : hub.models.Entries()) {
    if (entry.active) Fill(*entry.active, *reply.add_model_stats());
  }
  return reply;
}

inference::RepositoryIndexResponse RepositoryIndex(Hub& hub, bool only_ready) {
  inference::RepositoryIndexResponse reply;
  for (const Catalogue::Entry& entry : hub.models.Entries()) {
    const Deployment::Census census = entry.active ? entry.active->Count() : Deployment::Census();
    if (only_ready && census.ready == 0) continue;
    auto& model = *reply.add_models();
    model.set_name(entry.wanted.name());
    model.set_version(
        std::to_string(entry.active ? entry.active->number() : entry.wanted.version()));
    if (census.ready + census.loading + census.held > 0) {
      model.set_state(census.ready > 0 ? "READY" : "LOADING");
    } else {
      model.set_state("UNAVAILABLE");
      model.set_reason(entry.active ? std::string(entry.active->WhyUnavailable().message())
                                    : entry.trouble);
    }
  }
  return reply;
}

}  // namespace ferry::serving
