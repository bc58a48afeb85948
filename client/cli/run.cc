// ferry run: one run of a model, whose outputs are saved or summed up.

#include "client/cli/commands.h"
#include "client/cli/options.h"
#include "client/fleet.h"
#include "common/arrays/input_files.h"
#include "common/arrays/output_files.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/bench.h"

namespace ferry::cli {

void RunCommand(const Flags& flags, Console& console) {
  const SessionOptions options = SessionOptionsOf(flags, console);
  if (!flags.output.empty()) CheckOutput(flags.output, flags.models.front());
  const Model model = OrThrow(OpenModel(flags.models.front()));
  CheckOutputCount(flags.output, model.interface.outputs.size());
  const Feeds feeds = InputFiles(flags.inputs).FeedsFor(model.interface.inputs);
  // Before a module is uploaded for nothing.
  CheckFeeds(model.interface.inputs, feeds);
  RequireAllInputs(model.interface.inputs, feeds);

  auto device = OrThrow(OpenDevice(flags.server, flags.devices.front(), LoginHooksOf(console)));
  const auto session = OrThrow(Session::Create(model, std::move(device), options));
  const Outputs outputs = OrThrow(session->Run(feeds));
  if (!flags.output.empty()) {
    AtomicFile file = WriteOutputs(outputs.tensors, flags.output);
    StopIfInterrupted();
    OrThrow(file.Commit());
  }

  if (const auto warning = TimingWarning(session->device())) console.Warning(*warning);
  std::string text = DescribeOutputs(outputs.tensors, /*values=*/flags.output.empty());
  absl::StrAppendFormat(&text, "ran on %s (%s) in %s", Printable(session->device().id()),
                        FormatTarget(Printable(outputs.load.target), outputs.load.threads),
                        FormatMilliseconds(absl::ToDoubleMilliseconds(outputs.device_time)));
  if (!flags.server.empty()) text += "; uploaded " + FormatBytes(outputs.load.uploaded_bytes);
  if (!flags.output.empty()) text += "; wrote " + Printable(flags.output);
  console.Result(text + "\n");
}

}  // namespace ferry::cli
