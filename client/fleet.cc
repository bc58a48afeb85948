#include "client/fleet.h"

#include <set>

#include "common/environment.h"
#include "common/status.h"
#include "device_agents/runtime/devices.h"
#include "device_agents/runtime/selector.h"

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

// Holds every match. If there is none it holds all the devices, for the error to name.
DeviceList ListFor(Server& fleet, const std::string& selector) {
  DeviceList list = OrThrow(fleet.ListCandidates(selector));
  if (absl::IsNotFound(SelectDevices(list.devices, selector).status())) {
    return OrThrow(fleet.ListDevices());
  }
  return list;
}

}  // namespace

std::string DefaultServer() { return Environment("FERRY_SERVER"); }

absl::StatusOr<std::unique_ptr<Server>> OpenFleet(const std::string& address,
                                                  const LoginHooks& hooks) {
  if (address.empty()) return std::make_unique<ThisProcess>();
  if (!address.starts_with(kSshScheme)) return Connect({.address = address});
  FERRY_ASSIGN_OR_RETURN(const auto tunnel, Catch([&] { return MakeSshTunnel(address, hooks); }));
  return Connect({.address = address, .tunnel = tunnel});
}

absl::StatusOr<std::vector<proto::DeviceInfo>> SelectAll(
    Server& fleet, const std::vector<std::string>& selectors) {
  return Catch([&] {
    std::set<std::string> seen;
    std::vector<proto::DeviceInfo> selected;
    for (const std::string& selector : selectors) {
      const auto [devices, notes] = ListFor(fleet, selector);
      for (const int index : OrThrow(SelectDevices(devices, selector, notes))) {
        if (seen.insert(devices[index].id()).second) selected.push_back(devices[index]);
      }
    }
    return selected;
  });
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const std::string& address,
                                                   const std::string& selector,
                                                   const LoginHooks& hooks) {
  return Catch([&] {
    const std::unique_ptr<Server> fleet = OrThrow(OpenFleet(address, hooks));
    const auto [devices, notes] = ListFor(*fleet, selector);
    return fleet->Open(devices[OrThrow(SelectDevice(devices, selector, notes))]);
  });
}

}  // namespace ferry
