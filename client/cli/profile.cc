// ferry profile: the time of each kernel of a model, beside what the device could do.

#include "client/profile/profile.h"

#include "client/cli/calibrate.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/interrupt.h"
#include "client/cli/options.h"
#include "client/history.h"
#include "common/status.h"

namespace ferry::cli {

void ProfileCommand(const Flags& flags, Console& console) {
  constexpr int kKernelsShown = 20;
  const std::string& path = flags.models.front();
  SessionOptions options = SessionOptionsOf(flags, console);
  if (!flags.trace.empty()) CheckOutput(flags.trace, path);
  const Model model = OrThrow(OpenModel(path));
  const Feeds feeds = FeedsFor(model, options.dims, ReadInputs(flags), console);

  const std::unique_ptr<Server> fleet = OrThrow(OpenFleet(LoginOf(flags, console)));
  const Match match = OrThrow(SelectOne(*fleet, flags.devices.front()));
  if (fleet->is_hub()) options.history = OpenHistory(*fleet, Interrupted);
  const auto session = OrThrow(
      Session::Create(AtPrecision(model, flags, console), fleet->Open(match.device), options));
  const proto::Profile profile = OrThrow(session->Profile(feeds, flags.runs, path));

  StopIfInterrupted();
  if (!flags.trace.empty()) OrThrow(WriteFile(flags.trace, ProfileTrace(profile)));
  for (const std::string& warning : profile.warnings()) console.Warning(warning);
  console.Result(flags.json ? ProfileJson(profile)
                            : ProfileTable(profile, flags.all ? 0 : kKernelsShown));
}

}  // namespace ferry::cli
