#include "server/http/inference.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "server/http/infer_body.h"
#include "server/http/json.h"
#include "server/serving/protocol.h"

namespace ferry::http {
namespace {

constexpr size_t kMaxIndexBytes = 4096;
// Each holds one of the port's 512 connections, and probes need some too.
constexpr int kMaxInferences = 480;

template <typename Range>
Json Values(const Range& range) {
  return ArrayOf(range, std::identity());
}

inference::ModelRequest ModelOf(const Call& call) {
  inference::ModelRequest model;
  model.set_name(ValueOf(call.parameters, "model"));
  model.set_version(ValueOf(call.parameters, "version"));
  return model;
}

Response GetLive(const Call& /*call*/) { return JsonResponse({{"live", true}}); }

Response GetReady(const Call& call) {
  if (!serving::ServerReady(call.hub)) throw Refusal(503, "the hub is starting, or shutting down");
  return JsonResponse({{"ready", true}});
}

Response GetServer(const Call& /*call*/) {
  const inference::ServerMetadataResponse server = serving::ServerMetadata();
  return JsonResponse({{"name", server.name()},
                       {"version", server.version()},
                       {"extensions", Values(server.extensions())}});
}

Response GetModelReady(const Call& call) {
  const inference::ModelRequest model = ModelOf(call);
  if (!serving::ModelReady(call.hub, model)) {
    OrThrow(call.hub.models.Find(model.name(), model.version())->WhyUnavailable());
  }
  return JsonResponse({{"name", model.name()}, {"ready", true}});
}

Response GetMetadata(const Call& call) {
  const auto tensor = [](const inference::TensorMetadata& t) -> Json {
    return {{"name", t.name()}, {"datatype", t.datatype()}, {"shape", Values(t.shape())}};
  };
  const inference::ModelMetadataResponse model = serving::ModelMetadata(call.hub, ModelOf(call));
  return JsonResponse({{"name", model.name()},
                       {"versions", Values(model.versions())},
                       {"platform", model.platform()},
                       {"inputs", ArrayOf(model.inputs(), tensor)},
                       {"outputs", ArrayOf(model.outputs(), tensor)}});
}

Response GetConfig(const Call& call) {
  const auto tensor = [](const auto& t) -> Json {
    return {{"name", t.name()},
            {"data_type", inference::DataType_Name(t.data_type())},
            {"dims", Values(t.dims())}};
  };
  const auto input = [&](const inference::ModelConfigResponse::Input& t) {
    Json json = tensor(t);
    json["optional"] = t.optional();
    return json;
  };
  const auto config = serving::ModelConfig(call.hub, ModelOf(call)).config();
  return JsonResponse({{"name", config.name()},
                       {"platform", config.platform()},
                       {"backend", config.backend()},
                       {"max_batch_size", config.max_batch_size()},
                       {"input", ArrayOf(config.input(), input)},
                       {"output", ArrayOf(config.output(), tensor)}});
}

Json StatisticsJson(const inference::ModelStatisticsResponse::Model& model) {
  const auto sum = [](const auto& d) -> Json { return {{"count", d.count()}, {"ns", d.ns()}}; };
  const auto& times = model.inference_stats();
  return {{"name", model.name()},
          {"version", model.version()},
          {"last_inference", model.last_inference()},
          {"inference_count", model.inference_count()},
          {"execution_count", model.execution_count()},
          {"inference_stats",
           {{"success", sum(times.success())},
            {"fail", sum(times.fail())},
            {"queue", sum(times.queue())},
            {"compute_input", sum(times.compute_input())},
            {"compute_infer", sum(times.compute_infer())},
            {"compute_output", sum(times.compute_output())}}}};
}

Response GetStatistics(const Call& call) {
  const auto statistics = serving::ModelStatistics(call.hub, ModelOf(call));
  return JsonResponse({{"model_stats", ArrayOf(statistics.model_stats(), StatisticsJson)}});
}

Response PostIndex(const Call& call) {
  const std::string body = call.request.read_body(kMaxIndexBytes);
  const Json query = body.empty() ? Json::object() : Json::parse(body, nullptr, false);
  if (!query.is_object()) Fail("the body must be empty, or JSON such as {\"ready\": true}");
  const auto entry = [](const inference::RepositoryIndexResponse::Model& m) -> Json {
    return {
        {"name", m.name()}, {"version", m.version()}, {"state", m.state()}, {"reason", m.reason()}};
  };
  const bool only_ready = query.value("ready", Json()) == true;
  return JsonResponse(ArrayOf(serving::RepositoryIndex(call.hub, only_ready).models(), entry));
}

Response PostLoad(const Call& /*call*/) {
  Unsupported("the hub does not load models on request; use `ferry publish` and `ferry unpublish`");
}

Response PostInfer(const Call& call) {
  const inference::ModelRequest model = ModelOf(call);
  // Before a body is read for nothing.
  call.hub.models.Find(model.name(), model.version());
  const auto request =
      std::make_shared<inference::ModelInferRequest>(ReadInferRequest(call.request));
  request->set_model_name(model.name());
  request->set_model_version(model.version());
  std::atomic<int64_t>& inferences = call.hub.activity.counts.http_inferences;
  const absl::Cleanup leave = [&] { --inferences; };
  if (++inferences > kMaxInferences) {
    throw Refusal(429,
                  absl::StrFormat("the hub is overloaded, with %d requests waiting over HTTP; try "
                                  "again later, or use gRPC",
                                  kMaxInferences));
  }
  std::shared_ptr<void> exchange = call.hub.lifecycle.BeginExchange();
  const serving::Inferred response = serving::Infer(call.hub, request, {call.caller}).get();
  OrThrow(response.status());
  Response answer = WriteInferResponse(*request, *response);
  answer.held = std::move(exchange);
  return answer;
}

}  // namespace

void AddInferenceRoutes(std::vector<Route>& routes) {
  const auto add = [&](const char* method, const std::string& path,
                       Response (*answer)(const Call&)) {
    routes.push_back({method, "/v2" + path, Need::kInfer, answer});
  };
  add("GET", "", GetServer);
  add("GET", "/health/live", GetLive);
  add("GET", "/health/ready", GetReady);
  add("GET", "/models/stats", GetStatistics);
  for (const std::string model : {"/models/{model}", "/models/{model}/versions/{version}"}) {
    add("POST", model + "/infer", PostInfer);
    add("GET", model, GetMetadata);
    add("GET", model + "/ready", GetModelReady);
    add("GET", model + "/config", GetConfig);
    add("GET", model + "/stats", GetStatistics);
  }
  add("POST", "/repository/index", PostIndex);
  add("POST", "/repository/models/{model}/load", PostLoad);
  add("POST", "/repository/models/{model}/unload", PostLoad);
}

}  // namespace ferry::http
