#include "server/http/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "common/status.h"
#include "common/version.h"

namespace ferry::http {
namespace {

using prometheus::MetricFamily;
using enum prometheus::MetricType;

// With a sample for each value of one label.
MetricFamily Family(prometheus::MetricType type, const char* name, const char* help,
                    const std::string& label,
                    const std::vector<std::pair<std::string, double>>& samples) {
  MetricFamily family = {.name = name, .help = help, .type = type};
  for (const auto& [label_value, value] : samples) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    if (!label.empty()) metric.label = {{label, label_value}};
    metric.counter.value = metric.gauge.value = value;
  }
  return family;
}

MetricFamily Family(prometheus::MetricType type, const char* name, const char* help, double value) {
  return Family(type, name, help, "", {{"", value}});
}

void AddServed(Hub& hub, std::vector<MetricFamily>& families) {
  std::vector<proto::ServedModel> models;
  for (const auto& entry : hub.models.Entries()) {
    if (entry.active) models.push_back(entry.active->Describe());
  }
  const auto add = [&](prometheus::MetricType type, const char* name, const char* help,
                       const std::function<double(const proto::ServedModel&)>& value) {
    std::vector<std::pair<std::string, double>> samples;
    for (const auto& model : models) samples.emplace_back(model.version().name(), value(model));
    families.push_back(Family(type, name, help, "model", samples));
  };
  using Model = proto::ServedModel;
  add(Gauge, "ferry_model_version", "That is served.",
      [](auto& m) { return m.version().version(); });
  add(Gauge, "ferry_model_ready_replicas", "At this hub.", [](const Model& m) {
    return std::ranges::count(m.replicas(), "ready", &proto::ReplicaInfo::state);
  });
  add(Gauge, "ferry_model_waiting_requests", "In this hub's queue.", &Model::waiting);
  add(Counter, "ferry_model_successes_total", "Requests that were answered.", &Model::succeeded);
  add(Counter, "ferry_model_failures_total", "Requests that were not.", &Model::failed);
  add(Counter, "ferry_model_executions_total", "Runs, each of a batch.", &Model::executions);
  add(Counter, "ferry_model_queue_seconds_total", "Summed over the requests that were answered.",
      [](const Model& m) { return m.queue_time_ns() / 1e9; });
  add(Counter, "ferry_model_device_seconds_total", "Summed over the requests that were answered.",
      [](const Model& m) { return m.device_time_ns() / 1e9; });
}

// The hub counts for itself, so these are read at each scrape and no registry keeps copies.
std::vector<MetricFamily> Collect(Hub& hub) {
  const proto::ListDevicesReply fleet = hub.fleet.ListDevices({});
  const proto::JobList jobs = hub.fleet.ListJobs();
  const Activity::Counts& counts = hub.activity.counts;
  const auto online = std::ranges::count(fleet.agents(), true, &proto::AgentInfo::online);
  const auto busy = std::ranges::count(fleet.devices(), true, &proto::DeviceInfo::busy);
  const auto running = std::ranges::count(jobs.jobs(), 0, &proto::Job::place);
  std::vector<MetricFamily> families = {
      Family(Gauge, "ferry_hub_info", "The hub's release.", "version", {{Version(), 1}}),
      Family(Gauge, "ferry_agents", "Agents that have joined and are not forgotten.", "state",
             {{"online", online}, {"offline", fleet.agents_size() - online}}),
      Family(Gauge, "ferry_devices", "Devices of the agents that are online.", "state",
             {{"busy", busy}, {"idle", fleet.devices_size() - busy}}),
      Family(Gauge, "ferry_jobs", "Jobs that have a device or wait for one.", "state",
             {{"running", running}, {"waiting", jobs.jobs_size() - running}}),
      Family(Gauge, "ferry_sessions", "Open sessions of clients.", counts.open_sessions),
      Family(Counter, "ferry_calls_total", "Calls that clients have started.", "kind",
             {{"load", counts.loads.load()},
              {"run", counts.runs.load()},
              {"bench", counts.benches.load()}}),
      Family(Counter, "ferry_call_failures_total", "Calls that failed or were cancelled.",
             counts.failures),
      Family(Counter, "ferry_blob_bytes_total", "Code and weights that were sent.", "direction",
             {{"from_clients", counts.bytes_from_clients.load()},
              {"to_agents", counts.bytes_to_agents.load()}}),
      Family(Counter, "ferry_queue_seconds_total",
             "Time that the calls which succeeded had waited for a device.",
             counts.queue_time_ns / 1e9),
      Family(Gauge, "ferry_cache_used_bytes", "Of the cache of blobs.", hub.cache.UsedBytes()),
      Family(Gauge, "ferry_cache_capacity_bytes", "As --max-disk.", hub.cache.capacity_bytes()),
  };
  // The rest matter most when the database is out of reach.
  if (const auto records = Catch([&] { return hub.history.Count(); }); records.ok())
    families.push_back(
        Family(Gauge, "ferry_history_records", "Benchmarks in the history.", *records));
  AddServed(hub, families);
  return families;
}

}  // namespace

Response GetMetrics(const Call& call) {
  return {.type = "text/plain; version=0.0.4; charset=utf-8",
          .body = prometheus::TextSerializer().Serialize(Collect(call.hub))};
}

}  // namespace ferry::http
