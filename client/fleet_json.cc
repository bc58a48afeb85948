#include "client/fleet_json.h"

#include <map>

#include "client/fleet.h"
#include "client/json_text.h"
#include "device_agents/runtime/selector.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

Json CpuJson(const proto::CpuDescription& cpu) {
  const auto known = [](const auto& value) {
    return value == std::decay_t<decltype(value)>() ? Json() : Json(value);
  };
  const auto cluster_json = [&](const proto::CpuCluster& cluster) -> Json {
    return {{"core", known(cluster.core())},
            {"ids", Array(cluster.ids())},
            {"max_mhz", known(cluster.max_mhz())},
            {"little", cluster.little()}};
  };
  return {{"architecture", cpu.architecture()},
          {"core", known(cpu.core())},
          {"features", Array(cpu.features())},
          {"l1_bytes", known(cpu.l1_bytes())},
          {"l2_bytes", known(cpu.l2_bytes())},
          {"l3_bytes", known(cpu.l3_bytes())},
          {"cores", cpu.cores()},
          {"core_ids", Array(cpu.core_ids())},
          {"clusters", Array(cpu.clusters(), cluster_json)},
          {"emulator", known(cpu.emulator())}};
}

// Null for 0.
Json TimeJson(int64_t milliseconds) {
  return milliseconds == 0 ? Json() : Json(FormatTime(milliseconds));
}

Json DeviceJson(const Match& match, int64_t last_seen_ms) {
  const proto::DeviceInfo& device = match.device;
  const std::map<std::string, std::string> labels(device.labels().begin(), device.labels().end());
  const Json driver = device.has_gpu() ? Json(device.gpu().driver()) : Json();
  return {{"id", device.id()},
          {"kind", device.kind()},
          {"name", device.name()},
          {"target", device.target()},
          {"labels", labels},
          {"busy", device.busy()},
          {"online", match.online.ok()},
          {"last_seen", TimeJson(last_seen_ms)},
          {"version", match.version},
          {"driver", driver},
          {"software", device.gpu().software()},
          {"cpu", device.has_cpu() ? CpuJson(device.cpu()) : Json()}};
}

Json JobJson(const proto::Job& job) {
  return {
      {"id", job.id()},       {"device", job.device()},
      {"user", job.user()},   {"kind", job.kind()},
      {"model", job.model()}, {"state", job.place() == 0 ? "running" : "waiting"},
      {"place", job.place()}, {"seconds", absl::ToDoubleSeconds(absl::Nanoseconds(job.age_ns()))}};
}

Json TokenJson(const proto::Token& token) {
  return {{"id", token.id()},
          {"role", token.role()},
          {"owner", token.owner()},
          {"created", TimeJson(token.created_ms())},
          {"expires", TimeJson(token.expires_ms())},
          {"revoked", TimeJson(token.revoked_ms())}};
}

}  // namespace

std::string DevicesJson(const DeviceList& list) {
  std::map<std::string, int64_t> last_seen;
  for (const proto::AgentInfo& agent : list.agents) last_seen[agent.name()] = agent.last_seen_ms();
  const auto device_json = [&](const Match& match) {
    return DeviceJson(match, last_seen[AgentOf(match.device.id())]);
  };
  return Dump({{"devices", Array(AllDevices(list), device_json)}, {"notes", Array(list.notes)}});
}

std::string JobsJson(const proto::JobList& list) {
  return Dump({{"jobs", Array(list.jobs(), JobJson)}});
}

std::string TokensJson(const proto::TokenList& list) {
  return Dump({{"tokens", Array(list.tokens(), TokenJson)}});
}

std::string NewTokenJson(const proto::CreateTokenReply& made) {
  Json json = TokenJson(made.token());
  json["token"] = made.secret();
  return Dump(json);
}

}  // namespace ferry
