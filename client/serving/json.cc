#include "client/serving/json.h"

#include "client/json_text.h"
#include "device_agents/runtime/statistics.h"

namespace ferry {
namespace {

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json ReplicaJson(const proto::ReplicaInfo& replica) {
  return {{"device", replica.device()},
          {"state", replica.state()},
          {"reason", TextOrNull(replica.reason())},
          {"requests", replica.requests()}};
}

Json ServedJson(const proto::ServedModel& model) {
  const proto::ModelVersion& version = model.version();
  return {{"name", version.name()},
          {"version", version.version()},
          {"versions", Array(model.versions())},
          {"source", version.source()},
          {"user", version.user()},
          {"time", FormatTime(version.time_ms())},
          {"module_hash", version.module_hash()},
          {"targets", Array(version.targets())},
          {"selectors", Array(version.selectors())},
          {"max_batch", std::max(version.max_batch(), 1)},
          {"max_delay_ms", absl::ToDoubleMilliseconds(absl::Nanoseconds(version.max_delay_ns()))},
          {"max_queue", version.max_queue()},
          {"replicas", Array(model.replicas(), ReplicaJson)},
          {"trouble", TextOrNull(model.trouble())},
          {"waiting", model.waiting()},
          {"succeeded", model.succeeded()},
          {"failed", model.failed()}};
}

}  // namespace

std::string ModelJson(const proto::ServedModel& model) { return Dump(ServedJson(model)); }

std::string ModelsJson(const proto::ModelList& list) {
  return Dump({{"models", Array(list.models(), ServedJson)}});
}

std::string LoadJson(const LoadPlan& plan, const LoadResult& result) {
  Json shapes = Json::object();
  for (const auto& [name, tensor] : plan.feeds) shapes[name] = tensor.dims();
  const Json entry = {{"model", plan.model},
                      {"version", result.version},
                      {"shapes", shapes},
                      {"concurrency", plan.concurrency},
                      {"requests", result.latency_ms.size()},
                      {"failed", result.failed()},
                      {"errors", result.errors},
                      {"seconds", absl::ToDoubleSeconds(result.elapsed)},
                      {"requests_per_second", result.per_second()},
                      {"min_ms", Percentile(result.latency_ms, 0)},
                      {"median_ms", Median(result.latency_ms)},
                      {"p90_ms", Percentile(result.latency_ms, 90)},
                      {"p99_ms", Percentile(result.latency_ms, 99)},
                      {"max_ms", Percentile(result.latency_ms, 100)},
                      {"queue_ms", Median(result.queue_ms)},
                      {"device_ms", Median(result.device_ms)},
                      {"batch_requests", result.mean_batch()},
                      {"devices", result.by_device}};
  return Dump({{"results", Json::array({entry})}});
}

}  // namespace ferry
