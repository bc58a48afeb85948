#include "server/http/api.h"

#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "common/version.h"
#include "device_agents/runtime/selector.h"
#include "rpc/protocol.h"
#include "server/http/json.h"
#include "server/serving/publisher.h"

namespace ferry::http {
namespace {

Json DeviceJson(const proto::DeviceInfo& device, const proto::AgentInfo& agent) {
  Json labels = Json::object();
  for (const auto& [key, value] : device.labels()) labels[Printable(key)] = value;
  return {{"id", device.id()},
          {"name", device.name()},
          {"target", device.target()},
          {"labels", labels},
          {"emulated", device.gpu().software() || !device.cpu().emulator().empty()},
          {"version", agent.versions().release()},
          {"online", agent.online()},
          {"busy", agent.online() && device.busy()},
          {"last_seen_ms", agent.online() ? Json() : Json(agent.last_seen_ms())}};
}

Json DevicesJson(const proto::ListDevicesReply& list) {
  std::map<std::string, std::vector<const proto::DeviceInfo*>> online;
  for (const proto::DeviceInfo& device : list.devices()) {
    online[AgentOf(device.id())].push_back(&device);
  }
  Json devices = Json::array();
  for (const proto::AgentInfo& agent : list.agents()) {
    for (const auto* device : online[agent.name()]) devices.push_back(DeviceJson(*device, agent));
    for (const auto& device : agent.last_devices()) devices.push_back(DeviceJson(device, agent));
  }
  return devices;
}

Json JobJson(const proto::Job& job) {
  return {{"id", job.id()},
          {"device", job.device()},
          {"user", job.user()},
          {"kind", job.kind()},
          {"model", job.model()},
          {"place", job.place()},
          {"age_ms", job.age_ns() / 1'000'000}};
}

Json BenchmarkJson(const Activity::Benchmark& benchmark) {
  // Lines of text, which the page shows under the plot.
  std::vector<std::string> readings;
  const proto::Samples& now = benchmark.latest;
  if (now.has_temperature_c()) readings.push_back(absl::StrFormat("%.0f °C", now.temperature_c()));
  if (now.has_clock_mhz()) readings.push_back(absl::StrFormat("%.0f MHz", now.clock_mhz()));
  return {{"device", benchmark.device},       {"user", benchmark.user},
          {"model", benchmark.model},         {"count", benchmark.count},
          {"recent_ms", benchmark.recent_ms}, {"readings", readings}};
}

Json RecordJson(const proto::BenchRecord& record) {
  return {{"sequence", record.sequence()},
          {"time_ms", record.time_ms()},
          {"user", record.user()},
          {"label", record.label()},
          {"device", record.device()},
          {"shapes", record.shapes()},
          {"threads", record.threads()},
          {"precision", record.precision()},
          {"median_ms", record.median_ms()},
          {"ci95_ms", {record.ci95_low_ms(), record.ci95_high_ms()}}};
}

Json ServedJson(const proto::ServedModel& model) {
  const auto replica = [](const proto::ReplicaInfo& r) -> Json {
    return {{"device", r.device()},
            {"state", r.state()},
            {"reason", r.reason()},
            {"requests", r.requests()}};
  };
  const auto port = [](const proto::TensorSignature& tensor) {
    return absl::StrFormat("%s %s[%s]", tensor.name(), tensor.dtype(),
                           absl::StrJoin(tensor.shape(), ","));
  };
  const proto::ModelVersion& version = model.version();
  return {{"name", version.name()},
          {"version", version.version()},
          {"source", version.source()},
          {"user", version.user()},
          {"time_ms", version.time_ms()},
          {"max_batch", version.max_batch()},
          {"inputs", ArrayOf(model.inputs(), port)},
          {"outputs", ArrayOf(model.outputs(), port)},
          {"replicas", ArrayOf(model.replicas(), replica)},
          {"trouble", model.trouble()},
          {"waiting", model.waiting()},
          {"succeeded", model.succeeded()},
          {"failed", model.failed()},
          {"executions", model.executions()},
          {"queue_time_ns", model.queue_time_ns()},
          {"device_time_ns", model.device_time_ns()}};
}

// Of the model in the URL, which may be named as GetModels() shows it.
proto::RecordQuery QueryOf(const Call& call) {
  std::string name = ValueOf(call.request.query, "model");
  if (name.empty()) Fail("name a model with ?model=NAME; /api/models lists them");
  if (absl::StrContains(name, "\\x")) {
    for (const std::string& model : call.hub.history.Models()) {
      if (Printable(model) == name) name = model;
    }
  }
  proto::RecordQuery query;
  query.set_model(name);
  query.set_without_reports(true);
  return query;
}

}  // namespace

Response GetFleet(const Call& call) {
  Hub& hub = call.hub;
  return PrintableResponse({{"version", Version()},
                            {"now_ms", NowMilliseconds()},
                            {"user", hub.access.is_open() ? Json() : Json(call.caller.user)},
                            {"records", hub.history.Count()},
                            {"devices", DevicesJson(hub.fleet.ListDevices({}))},
                            {"jobs", ArrayOf(hub.fleet.ListJobs().jobs(), JobJson)},
                            {"benchmarks", ArrayOf(hub.activity.Benchmarks(), BenchmarkJson)}});
}

Response GetModels(const Call& call) {
  return PrintableResponse({{"models", call.hub.history.Models()}});
}

Response GetServed(const Call& call) {
  return PrintableResponse(
      {{"models", ArrayOf(serving::ListModels(call.hub).models(), ServedJson)}});
}

Response GetHistory(const Call& call) {
  proto::RecordQuery query = QueryOf(call);
  if (call.request.query.contains("before")) {
    int64_t before = 0;
    if (!absl::SimpleAtoi(call.request.query.at("before"), &before)) {
      Fail("\"before\" must be a whole number, the sequence of a record");
    }
    query.set_before(before);
  }
  const std::vector<proto::BenchRecord> records = call.hub.history.Find(query);
  if (!records.empty()) query.set_before(records.back().sequence());
  query.set_limit(1);
  return PrintableResponse(
      {{"records", ArrayOf(records, RecordJson)}, {"more", !call.hub.history.Find(query).empty()}});
}

Response GetLatest(const Call& call) {
  proto::RecordQuery query = QueryOf(call);
  query.set_limit(1);
  std::map<int64_t, std::string> device_by_sequence;
  call.hub.database.Run(
      "SELECT MAX(sequence), device FROM benchmarks WHERE model = $1 "
      "GROUP BY device, shapes, threads, precision",
      {query.model()}, [&](const Row& row) { device_by_sequence[row.Integer(0)] = row.String(1); });
  Json records = Json::array();
  for (const auto& [sequence, device] : device_by_sequence) {
    query.set_device(device);
    query.set_before(sequence + 1);
    for (const auto& record : call.hub.history.Find(query)) records.push_back(RecordJson(record));
  }
  return PrintableResponse({{"records", records}});
}

Response GetProfiles(const Call& call) {
  const auto entry = [](const ProfileEntry& e) -> Json {
    return {
        {"sequence", e.sequence}, {"model", e.model}, {"device", e.device}, {"threads", e.threads}};
  };
  return PrintableResponse({{"profiles", ArrayOf(ListProfiles(call.hub.database), entry)}});
}

Response GetProfile(const Call& call) {
  int64_t sequence = 0;
  if (!absl::SimpleAtoi(ValueOf(call.request.query, "sequence"), &sequence))
    Fail("name a profile with ?sequence=N; /api/profiles lists them");
  const auto bandwidth = [](const proto::Ceiling::Bandwidth& b) -> Json {
    return {{"working_set_bytes", b.working_set_bytes()}, {"gb_per_s", b.gb_per_s()}};
  };
  const auto kernel = [](const proto::KernelProfile& k) -> Json {
    return {{"name", k.name()},   {"nodes", ArrayOf(k.nodes(), std::identity())},
            {"ms", k.ms()},       {"calls", k.calls()},
            {"flops", k.flops()}, {"bytes", k.bytes()},
            {"bound", k.bound()}, {"ceiling_share", k.ceiling_share()}};
  };
  const proto::Profile profile = ReadProfile(call.hub.database, sequence);
  const proto::Ceiling& ceiling = profile.ceiling();
  return PrintableResponse(
      {{"time_ms", profile.time_ms()},
       {"user", profile.user()},
       {"total_ms", profile.total_ms()},
       {"warnings", ArrayOf(profile.warnings(), std::identity())},
       {"ceiling",
        {{"gflops", ceiling.gflops()}, {"bandwidths", ArrayOf(ceiling.bandwidths(), bandwidth)}}},
       {"kernels", ArrayOf(profile.kernels(), kernel)}});
}

Response GetRoutes(const Call& /*call*/) {
  const auto name = [](const Route& route) { return route.method + " " + route.path; };
  return PrintableResponse({{"routes", ArrayOf(Routes(), name)}});
}

}  // namespace ferry::http
