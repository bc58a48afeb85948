// ferry devices: what a server, or this machine, offers.

#include <map>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "client/fleet.h"
#include "client/json.h"
#include "common/status.h"

namespace ferry::cli {

void DevicesCommand(const Flags& flags, Console& console) {
  const auto fleet = OrThrow(OpenFleet(flags.server));
  const std::vector<proto::DeviceInfo> devices = OrThrow(fleet->ListDevices());
  if (flags.json) return console.Result(DevicesJson(devices));

  Table table = {{"DEVICE", "NAME", "TARGET", "STATE", "LABELS"}};
  for (const proto::DeviceInfo& device : devices) {
    const std::map<std::string, std::string> labels(device.labels().begin(), device.labels().end());
    table.push_back({device.id(), device.name(), device.target(), device.busy() ? "busy" : "idle",
                     absl::StrJoin(labels, ",", absl::PairFormatter("="))});
  }
  console.Result(FormatTable(table));
}

}  // namespace ferry::cli
