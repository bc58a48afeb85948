// ferry tune: finds faster configs for a model's kernels, and moves the records in and out.

#include <algorithm>

#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/options.h"
#include "client/tune/tuner.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry::cli {
namespace {

// Those that are online. They must all be of one kind.
std::vector<std::unique_ptr<Device>> OpenLikeDevices(const Flags& flags, Console& console) {
  const std::unique_ptr<Server> fleet = OrThrow(OpenFleet(LoginOf(flags, console)));
  std::vector<Match> matches = OrThrow(SelectAll(*fleet, flags.devices));
  const absl::Status first = matches.at(0).online;
  std::erase_if(matches, [](const Match& match) { return !match.online.ok(); });
  if (matches.empty()) OrThrow(first);
  std::vector<std::unique_ptr<Device>> devices;
  for (const Match& match : matches) {
    if (KindOf(match.device) != KindOf(matches[0].device)) {
      Fail("%s and %s are not of one kind; tune each by itself, with --device",
           matches[0].device.id(), match.device.id());
    }
    devices.push_back(fleet->Open(match.device));
  }
  return devices;
}

void TuneModel(const Flags& flags, const std::vector<std::unique_ptr<Device>>& devices,
               absl::Duration deadline, Console& console) {
  const SessionOptions session = SessionOptionsOf(flags, console);
  const Model model = OrThrow(OpenModel(flags.models.front()));
  std::vector<Rig> rigs;
  for (const auto& device : devices) {
    rigs.push_back({*device, session.load, session.call});
    rigs.back().load.cancelled = session.call.cancelled;
  }
  if (const auto warning = TimingWarning(devices[0]->info())) console.Warning(*warning);
  const TuneOptions options = {session.dims, deadline, [&](const std::string& text) {
                                 console.Progress("tuning: " + text);
                               }};
  const TuneReport report =
      Tune(model, FeedsFor(model, session.dims, ReadInputs(flags), console), rigs, options);
  console.Result(flags.json ? TuneJson(report) : TuneText(report));
}

std::string Describe(const TuningRecords& records) {
  return absl::StrFormat("%s for %s", Count(std::ssize(records.Configs()), "config"),
                         Printable(records.device));
}

}  // namespace

void TuneCommand(const Flags& flags, Console& console) {
  const TuneFlags& tune = flags.tune;
  const absl::Duration deadline = MonotonicTime() + absl::Seconds(tune.seconds);
  const bool needs_device = !flags.models.empty() || tune.reset || !tune.export_file.empty();
  if (!needs_device && tune.import_file.empty())
    Fail("give a model to tune; see `ferry tune --help`");
  if (!tune.export_file.empty())
    CheckOutput(tune.export_file, flags.models.empty() ? "" : flags.models.front());
  if (!tune.import_file.empty()) {
    const TuningRecords records = ReadTuningFile(tune.import_file);
    SaveTuning(records);
    console.Note("imported " + Describe(records));
  }
  if (!needs_device) return;

  const std::vector<std::unique_ptr<Device>> devices = OpenLikeDevices(flags, console);
  if (tune.reset) ForgetTuning(devices[0]->info());
  if (!flags.models.empty()) TuneModel(flags, devices, deadline, console);
  if (tune.export_file.empty()) return;
  const TuningRecords records = LoadTuning(devices[0]->info());
  OrThrow(WriteFile(tune.export_file, TuningJson(records)));
  console.Note("exported " + Describe(records));
}

}  // namespace ferry::cli
