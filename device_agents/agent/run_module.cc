#include "device_agents/agent/run_module.h"

#include <iostream>
#include <string>
#include <vector>

#include "common/about.h"
#include "common/arrays/conversion.h"
#include "common/arrays/input_files.h"
#include "common/arrays/output_files.h"
#include "common/module_file.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/devices.h"
#include "device_agents/runtime/signature.h"
#include "device_agents/runtime/statistics.h"

namespace ferry {
namespace {

void Warn(const std::string& message) { std::cerr << "warning: " << Printable(message) << '\n'; }

std::vector<Tensor> ReadInputs(const RunFlags& flags, std::vector<Port> ports) {
  const SymbolValues dims = ParseDims(flags.dims);
  CheckDims(ports, dims);
  FixDims(ports, dims);
  Feeds feeds = InputFiles(flags.inputs).FeedsFor(ports);
  for (const std::string& note : ConvertFeeds(ports, feeds)) {
    std::cerr << "note: " << Printable(note) << '\n';
  }
  CheckFeeds(ports, feeds);
  // Outputs are worth saving only if they come from real inputs.
  if (flags.runs > 0 && flags.output.empty()) {
    for (const std::string& name : MakeUpInputs(ports, feeds)) {
      Warn("made up seeded values for input \"" + name + "\"");
    }
  }
  RequireAllInputs(ports, feeds);
  return InOrder(ports, feeds);
}

std::string Summary(const std::vector<double>& samples) {
  const auto ms = FormatMilliseconds;
  const Interval interval = MedianInterval95(samples);
  return absl::StrFormat("median %s (95%%: %s to %s; %s, back to back); min %s, p90 %s\n",
                         ms(Median(samples)), ms(interval.low), ms(interval.high),
                         Count(std::ssize(samples), "sample"), ms(Percentile(samples, 0)),
                         ms(Percentile(samples, 90)));
}

}  // namespace

void RunModule(const RunFlags& flags) {
  if (!flags.output.empty()) CheckOutput(flags.output, flags.module);
  const Module module =
      OrThrow(About(flags.module, ParseVerifiedModule(OrThrow(MapFile(flags.module)))));
  const Signature signature = OrThrow(Signature::Parse(module));
  CheckOutputCount(flags.output, signature.outputs().size());
  const std::vector<Tensor> inputs = ReadInputs(flags, signature.inputs());

  const auto device = SelectLocalDevice(flags.device, flags.cpu);
  const auto executable = OrThrow(device->Load(module, {.threads = flags.threads}));
  const RunResult result = OrThrow(executable->Run(inputs, {}));
  NamedTensors outputs;
  for (const Port& port : signature.outputs()) {
    outputs.emplace_back(port.name, result.outputs[outputs.size()]);
  }

  const LoadReport& load = executable->load_report();
  std::string text = DescribeOutputs(outputs, /*values=*/flags.output.empty());
  absl::StrAppendFormat(&text, "ran on %s (%s) in %s%s\n", device->info().id(),
                        FormatTarget(Printable(load.target), load.threads),
                        FormatMilliseconds(absl::ToDoubleMilliseconds(result.device_time)),
                        flags.output.empty() ? "" : "; wrote " + Printable(flags.output));
  if (flags.runs > 0) {
    text += Summary(OrThrow(executable->Bench(inputs, {.runs = flags.runs}, {})).samples_ms);
  }
  if (!flags.output.empty()) OrThrow(WriteOutputs(outputs, flags.output).Commit());
  if (const auto warning = TimingWarning(device->info())) Warn(*warning);
  if (!(std::cout << text << std::flush)) {
    throw Error(absl::StatusCode::kUnknown, "cannot write to standard output");
  }
}

}  // namespace ferry
