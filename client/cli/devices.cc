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
  const auto [devices, notes] = OrThrow(fleet->ListDevices());
  if (flags.json) return console.Result(DevicesJson(devices, notes));

  Table table = {{"DEVICE", "NAME", "TARGET", "DRIVER", "STATE", "LABELS"}};
  for (const proto::DeviceInfo& device : devices) {
    const std::map<std::string, std::string> labels(device.labels().begin(), device.labels().end());
    const std::string driver =
        device.gpu().driver() + (device.gpu().software() ? ", software" : "");
    table.push_back({device.id(), device.name(), device.target(), driver,
                     device.busy() ? "busy" : "idle",
                     absl::StrJoin(labels, ",", absl::PairFormatter("="))});
  }
  std::string text = FormatTable(table);
  for (const std::string& note : notes) text += "note: " + Printable(note) + "\n";
  console.Result(text);
}

}  // namespace ferry::cli
