// ferry run: one run of a model, whose outputs are saved or summed up, and may be checked.

#include <set>

#include "client/check/check.h"
#include "client/cli/calibrate.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/options.h"
#include "client/fleet.h"
#include "client/top_classes.h"
#include "common/about.h"
#include "common/arrays/npy.h"
#include "common/arrays/npz.h"
#include "common/arrays/output_files.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/bench.h"

namespace ferry::cli {
namespace {

constexpr int kTopWithLabels = 5;

size_t OutputCount(const Model& model, const std::vector<std::string>& taps) {
  std::set<std::string> added(taps.begin(), taps.end());
  for (const Port& output : model.interface.outputs) added.erase(output.name);
  return model.interface.outputs.size() + added.size();
}

Feeds ReadExpected(const std::string& path, const std::vector<Port>& outputs) {
  const Bytes contents = OrThrow(MapFile(path));
  if (LooksLikeNpz(contents.view())) return OrThrow(About(path, ParseNpz(contents)));
  if (!LooksLikeNpy(contents.view()) || outputs.size() != 1) {
    Fail(
        "--expect takes a .npz keyed by output name, or a .npy if the model has one output; %s is "
        "neither",
        path);
  }
  return {{outputs[0].name, OrThrow(About(path, ParseNpy(contents)))}};
}

std::optional<CheckOptions> CheckOptionsOf(const Flags& flags, const Model& model) {
  if (!flags.check && flags.expect.empty()) {
    if (flags.rtol || flags.atol) Fail("--rtol and --atol apply only with --check or --expect");
    return std::nullopt;
  }
  CheckOptions options = {.rtol = flags.rtol, .atol = flags.atol};
  if (!flags.expect.empty()) {
    options.expected = ReadExpected(flags.expect, model.interface.outputs);
    if (std::error_code ignored; std::filesystem::equivalent(flags.expect, flags.output, ignored)) {
      Fail("the output %s would replace the expected values; name another file", flags.output);
    }
  }
  OrThrow(RequireCheckable(model, flags.taps, options));
  return options;
}

std::string DescribeRun(const Flags& flags, const Session& session, const Outputs& outputs) {
  std::string text =
      absl::StrFormat("ran on %s (%s) in %s", Printable(session.device().id()),
                      FormatTarget(Printable(outputs.load.target), outputs.load.threads),
                      FormatMilliseconds(absl::ToDoubleMilliseconds(outputs.device_time)));
  if (!flags.login.address.empty())
    text += "; uploaded " + FormatBytes(outputs.load.uploaded_bytes);
  if (!flags.output.empty()) text += "; wrote " + Printable(flags.output);
  return text + "\n";
}

// Throws if an output differs.
void ShowCheck(const CheckReport& report, const std::string& against, Console& console) {
  Table table;
  for (const auto& [name, difference] : report.outputs) {
    if (!difference) {
      table.push_back({name, "not checked", "no expected array has its name"});
      continue;
    }
    table.push_back({name, difference->ok() ? "agrees" : "DIFFERS"});
    if (!difference->max_error) continue;
    table.back().push_back(absl::StrFormat("largest error %.3g (rtol %.3g, atol %.3g)",
                                           *difference->max_error, difference->rtol,
                                           difference->atol));
  }
  console.Result("checked against " + Printable(against) + "\n" + FormatTable(table, "  "));
  if (!report.ok()) {
    throw Error(absl::StatusCode::kFailedPrecondition,
                "the outputs differ from " + against + "\n" + DescribeProblems(report));
  }
  if (!report.diagnosis.empty()) {
    console.Warning("the outputs agree, but hold a NaN: " + report.diagnosis);
  }
}

}  // namespace

void RunCommand(const Flags& flags, Console& console) {
  const SessionOptions options = SessionOptionsOf(flags, console);
  if (!flags.output.empty()) CheckOutput(flags.output, flags.models.front());
  Model model = OrThrow(OpenModel(flags.models.front()));
  CheckOutputCount(flags.output, OutputCount(model, flags.taps));
  const Feeds feeds = FeedsFor(model, options.dims, ReadInputs(flags), console);
  // Before a module is uploaded for nothing.
  CheckFeeds(model.interface.inputs, feeds);
  RequireAllInputs(model.interface.inputs, feeds);
  const std::optional<CheckOptions> check = CheckOptionsOf(flags, model);
  const auto labels = flags.labels.empty() ? std::vector<std::string>() : ReadLabels(flags.labels);

  model = AtPrecision(model, flags, console);
  auto device = OrThrow(OpenDevice(LoginOf(flags, console), flags.devices.front()));
  const auto session = OrThrow(Session::Create(model, std::move(device), options));
  const Outputs outputs = OrThrow(session->Run(feeds));
  std::string text = DescribeOutputs(outputs.tensors, /*values=*/flags.output.empty());
  if (flags.top > 0 || !labels.empty()) {
    text += DescribeTopClasses(outputs.tensors, flags.top > 0 ? flags.top : kTopWithLabels, labels);
  }
  if (!flags.output.empty()) {
    AtomicFile file = WriteOutputs(outputs.tensors, flags.output);
    StopIfInterrupted();
    OrThrow(file.Commit());
  }

  if (const auto warning = TimingWarning(session->device())) console.Warning(*warning);
  console.Result(text + DescribeRun(flags, *session, outputs));
  if (!check) return;
  ShowCheck(OrThrow(CheckRun(model, *session, feeds, outputs.tensors, *check)),
            flags.expect.empty() ? "the reference" : flags.expect, console);
}

}  // namespace ferry::cli
