#include "client/fleet.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "common/environment.h"
#include "common/status.h"
#include "common/version.h"
#include "device_agents/runtime/devices.h"
#include "device_agents/runtime/selector.h"
#include "rpc/protocol.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

class ThisProcess : public Server {
 public:
  absl::StatusOr<DeviceList> ListDevices() override { return ListCandidates("all"); }

  absl::StatusOr<DeviceList> ListCandidates(const std::string& selector) override {
    DeviceList list;
    for (const std::string& kind : LocalKinds()) {
      if (!SelectorAllows(selector, kind)) continue;
      const FoundDevices found = LocalDevices(kind, "local", {});
      for (const auto& device : found.devices) list.devices.push_back(device->info());
      list.notes.insert(list.notes.end(), found.notes.begin(), found.notes.end());
    }
    return list;
  }

  std::unique_ptr<Device> Open(const proto::DeviceInfo& info) override {
    std::unique_ptr<Device> device = OpenLocalDevice(info.id(), {});
    if (!device) Bug("device %s was listed, but is not there", info.id());
    return device;
  }
};

std::vector<proto::DeviceInfo> DevicesOf(const std::vector<Match>& all) {
  std::vector<proto::DeviceInfo> devices;
  for (const Match& match : all) devices.push_back(match.device);
  return devices;
}

// `list` may hold only the candidates for the selector.
std::vector<Match> MatchesOf(Server& fleet, const DeviceList& list, const std::string& selector) {
  const std::vector<Match> all = AllDevices(list);
  const absl::StatusOr<std::vector<int>> indices = SelectDevices(DevicesOf(all), selector);
  if (absl::IsNotFound(indices.status())) {
    // For the error to name all the devices.
    const DeviceList whole = OrThrow(fleet.ListDevices());
    OrThrow(SelectDevices(DevicesOf(AllDevices(whole)), selector, whole.notes));
  }
  std::vector<Match> matches;
  for (const int index : OrThrow(indices)) matches.push_back(all[index]);
  return matches;
}

Credentials CredentialsOf(const Login& login) {
  const auto given_or = [](const std::string& given, const char* variable) {
    return given.empty() ? Environment(variable) : given;
  };
  return {
      .token = login.token.empty() ? ReadToken(login.token_file) : CleanToken(login.token, "token"),
      .tls = {given_or(login.tls.cert, "FERRY_TLS_CERT"), given_or(login.tls.key, "FERRY_TLS_KEY"),
              given_or(login.tls.ca, "FERRY_TLS_CA")},
      .insecure = login.insecure || Environment("FERRY_INSECURE") == "1",
      .user = UserName()};
}

}  // namespace

std::string DefaultServer() { return Environment("FERRY_SERVER"); }

std::string UserName() {
  for (const char* variable : {"FERRY_USER", "USER", "LOGNAME"}) {
    if (std::string name = Environment(variable); !name.empty()) return name;
  }
  return "anonymous";
}

absl::StatusOr<std::unique_ptr<Server>> OpenFleet(const Login& login) {
  if (login.address.empty()) return std::make_unique<ThisProcess>();
  return Catch([&] {
    ConnectOptions options = {.address = login.address, .cancelled = login.hooks.cancelled};
    if (login.address.starts_with(kSshScheme)) {
      options.tunnel = MakeSshTunnel(login.address, login.hooks);
      options.credentials.user = UserName();
    } else {
      options.credentials = CredentialsOf(login);
    }
    return OrThrow(Connect(options));
  });
}

std::vector<Match> AllDevices(const DeviceList& list) {
  std::map<std::string, std::string> versions;
  for (const proto::AgentInfo& agent : list.agents)
    versions[agent.name()] = agent.versions().release();
  std::vector<Match> all;
  for (const proto::DeviceInfo& device : list.devices) {
    all.push_back({device, versions.try_emplace(AgentOf(device.id()), Version()).first->second});
  }
  for (const proto::AgentInfo& agent : list.agents) {
    for (const proto::DeviceInfo& device : agent.last_devices()) {
      all.push_back({device, agent.versions().release(), Offline(agent)});
    }
  }
  return all;
}

absl::StatusOr<std::vector<Match>> SelectAll(Server& fleet,
                                             const std::vector<std::string>& selectors) {
  return Catch([&] {
    std::set<std::string> seen;
    std::vector<Match> selected;
    for (const std::string& selector : selectors) {
      for (const Match& match :
           MatchesOf(fleet, OrThrow(fleet.ListCandidates(selector)), selector)) {
        if (seen.insert(match.device.id()).second) selected.push_back(match);
      }
    }
    return selected;
  });
}

absl::StatusOr<Match> SelectOne(Server& fleet, const std::string& selector) {
  return Catch([&] {
    const DeviceList list = OrThrow(fleet.Pick(selector));
    Match best = std::ranges::min(MatchesOf(fleet, list, selector), {}, [&](const Match& match) {
      return std::tuple(!match.online.ok(), match.device.id() != list.picked, match.device.busy());
    });
    OrThrow(best.online);
    return best;
  });
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const Login& login,
                                                   const std::string& selector) {
  return Catch([&] {
    const std::unique_ptr<Server> fleet = OrThrow(OpenFleet(login));
    return fleet->Open(OrThrow(SelectOne(*fleet, selector)).device);
  });
}

}  // namespace ferry
