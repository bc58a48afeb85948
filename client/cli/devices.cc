// ferry devices: what a server, or this machine, offers. ferry forget: frees an agent's name.

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/options.h"
#include "client/fleet.h"
#include "client/fleet_json.h"
#include "common/cores.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/selector.h"
#include "rpc/connection.h"

namespace ferry::cli {
namespace {

std::string Driver(const proto::DeviceInfo& device) {
  if (!device.cpu().emulator().empty()) return device.cpu().emulator() + ", emulated";
  return device.gpu().driver() + (device.gpu().software() ? ", software" : "");
}

std::string State(const proto::DeviceInfo& device, const DeviceList& list) {
  const auto agent = std::ranges::find(list.agents, AgentOf(device.id()), &proto::AgentInfo::name);
  if (agent == list.agents.end() || agent->online()) return device.busy() ? "busy" : "idle";
  return "offline, last seen " + FormatTime(agent->last_seen_ms());
}

std::string FormatIds(const google::protobuf::RepeatedField<int>& ids) {
  return FormatCores({ids.data(), static_cast<size_t>(ids.size())});
}

std::string DescribeCluster(const proto::CpuCluster& cluster) {
  std::string text = FormatIds(cluster.ids());
  if (!cluster.core().empty()) text += " " + cluster.core();
  if (cluster.max_mhz() > 0) absl::StrAppendFormat(&text, " at %d MHz", cluster.max_mhz());
  return cluster.little() ? text + " (little)" : text;
}

std::string DescribeCpu(const proto::CpuDescription& cpu) {
  std::vector<std::string> clusters;
  for (const auto& cluster : cpu.clusters()) clusters.push_back(DescribeCluster(cluster));
  std::vector<std::string> caches;
  for (int level = 1; const int64_t bytes : {cpu.l1_bytes(), cpu.l2_bytes(), cpu.l3_bytes()}) {
    if (bytes > 0) caches.push_back(absl::StrFormat("L%d %d KiB", level, bytes >> 10));
    ++level;
  }
  return FormatTable(
      {{"cores", absl::StrJoin(clusters, "; ")},
       {"runs use", Count(cpu.cores(), "thread") + " on " + FormatIds(cpu.core_ids())},
       {"caches", caches.empty() ? "unknown" : absl::StrJoin(caches, ", ")},
       {"features", absl::StrJoin(cpu.features(), " ")}},
      "  ");
}

}  // namespace

void DevicesCommand(const Flags& flags, Console& console) {
  const auto fleet = OrThrow(OpenFleet(LoginOf(flags, console)));
  const DeviceList list = OrThrow(fleet->ListDevices());
  if (flags.json) return console.Result(DevicesJson(list));

  Table table = {{"DEVICE", "NAME", "TARGET", "DRIVER", "VERSION", "STATE", "LABELS"}};
  for (const auto& [device, version, online] : AllDevices(list)) {
    const std::map<std::string, std::string> labels(device.labels().begin(), device.labels().end());
    table.push_back({device.id(), device.name(), device.target(), Driver(device), version,
                     State(device, list), absl::StrJoin(labels, ",", absl::PairFormatter("="))});
  }
  std::string text = FormatTable(table);
  if (fleet->is_hub()) {
    // The details of every machine would bury the table.
    if (list.agents.empty())
      console.Note("no agent has joined; start one with `ferry-agent --join`");
    return console.Result(text);
  }
  for (const std::string& note : list.notes) text += "note: " + Printable(note) + "\n";
  for (const proto::DeviceInfo& device : list.devices) {
    if (device.has_cpu()) text += "\n" + Printable(device.id()) + "\n" + DescribeCpu(device.cpu());
  }
  console.Result(text);
}

void ForgetCommand(const Flags& flags, Console& console) {
  const auto server = RequireServer(flags, console);
  if (!server->is_hub())
    Fail("%s is an agent, and only a hub has agents to forget", flags.login.address);
  for (const std::string& agent : flags.ids) {
    proto::ForgetRequest request;
    request.set_agent(Printable(agent));
    server->connection()->Call("HubService/Forget", request);
    console.Result("forgot " + request.agent() + "\n");
  }
}

}  // namespace ferry::cli
