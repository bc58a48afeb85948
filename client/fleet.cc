#include "client/fleet.h"

#include <set>

#include "client/environment.h"
#include "common/status.h"
#include "device_agents/runtime/devices.h"
#include "device_agents/runtime/selector.h"

namespace ferry {
namespace {

class ThisProcess : public Server {
 public:
  absl::StatusOr<std::vector<proto::DeviceInfo>> ListDevices() override {
    std::vector<proto::DeviceInfo> infos;
    for (const std::unique_ptr<Device>& device : Devices()) infos.push_back(device->info());
    return infos;
  }

  std::unique_ptr<Device> Open(const proto::DeviceInfo& info) override {
    for (std::unique_ptr<Device>& device : Devices()) {
      if (device->info().id() == info.id()) return std::move(device);
    }
    Bug("device %s was listed, but is not there", info.id());
  }

 private:
  static std::vector<std::unique_ptr<Device>> Devices() { return LocalDevices("local", {}); }
};

}  // namespace

std::string DefaultServer() { return Environment("FERRY_SERVER"); }

absl::StatusOr<std::unique_ptr<Server>> OpenFleet(const std::string& address) {
  if (address.empty()) return std::make_unique<ThisProcess>();
  return Connect({.address = address});
}

absl::StatusOr<std::vector<proto::DeviceInfo>> SelectAll(
    Server& fleet, const std::vector<std::string>& selectors) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<proto::DeviceInfo> devices, fleet.ListDevices());
  std::set<int> seen;
  std::vector<proto::DeviceInfo> selected;
  for (const std::string& selector : selectors) {
    FERRY_ASSIGN_OR_RETURN(const std::vector<int> matches, SelectDevices(devices, selector));
    for (const int index : matches) {
      if (seen.insert(index).second) selected.push_back(devices[index]);
    }
  }
  return selected;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const std::string& address,
                                                   const std::string& selector) {
  return Catch([&] {
    const std::unique_ptr<Server> fleet = OrThrow(OpenFleet(address));
    const std::vector<proto::DeviceInfo> devices = OrThrow(fleet->ListDevices());
    return fleet->Open(devices[OrThrow(SelectDevice(devices, selector))]);
  });
}

}  // namespace ferry
