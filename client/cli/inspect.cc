// ferry inspect: what a module takes and gives, how it was built, and what it runs.

#include "absl/strings/str_join.h"
#include "client/cli/calibrate.h"
#include "client/cli/commands.h"
#include "client/cli/options.h"
#include "client/json.h"
#include "client/manifest_summary.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {
namespace {

std::string FormatPorts(const std::vector<Port>& ports) {
  Table table;
  for (const Port& port : ports) {
    table.push_back({port.name, Name(port.dtype) + ToString(port.shape)});
  }
  return FormatTable(table, "  ");
}

std::string FormatBuild(const proto::BuildInfo& build) {
  return FormatTable({{"compiler", build.compiler_version()},
                      {"options", absl::StrJoin(build.options(), " ")},
                      {"source sha256", build.source_hash()}},
                     "  ");
}

std::string FormatSerial(const proto::Variant& variant) {
  Table table = {{"SERIAL, ON THE CPU", "NODES"}};
  for (const SerialSummary& serial : SerialOperatorsOf(variant)) {
    table.push_back({serial.name, absl::StrJoin(serial.nodes, ", ")});
  }
  return table.size() == 1 ? "" : "\n" + FormatTable(table, "  ");
}

std::string FormatLayers(const proto::Variant& variant) {
  Table table = {{"LAYER", "ARITHMETIC", "WHY NOT INTEGERS"}};
  for (const proto::Layer& layer : variant.layers())
    table.push_back({layer.node(), layer.arithmetic(), layer.reason()});
  return table.size() == 1 ? "" : "\n" + FormatTable(table, "  ");
}

std::string FormatVariant(const proto::Manifest& manifest, const proto::Variant& variant) {
  const proto::Requirements& needs = variant.requirements();
  const Table facts = {
      {"requires", absl::StrFormat("%s, %s: %s", needs.kind(), needs.architecture(),
                                   absl::StrJoin(needs.features(), " "))},
      {"code", FormatBytes(CodeBytes(manifest, variant))},
      {"weights", FormatBytes(WeightBytes(manifest, variant))},
  };
  Table kernels = {{"KERNEL", "FLOPS", "BYTES", "NODES"}};
  for (const KernelSummary& kernel : KernelsOf(variant)) {
    kernels.push_back({kernel.name, ToString(kernel.flops), ToString(kernel.bytes),
                       absl::StrJoin(kernel.nodes, ", ")});
  }
  return absl::StrFormat("target %s\n%s\n%s%s", Printable(variant.target()),
                         FormatTable(facts, "  "), FormatTable(kernels, "  "),
                         FormatLayers(variant) + FormatSerial(variant));
}

}  // namespace

void InspectCommand(const Flags& flags, Console& console) {
  const CompileOptions options = CompileOptionsOf(flags, console);
  Model model = AtPrecision(OrThrow(OpenModel(flags.models.front())), flags, console);
  // CompileModel() refuses a module, to which --target, --dim and --tap cannot apply.
  if (std::holds_alternative<ModelSource>(model.contents) || !flags.targets.empty() ||
      !flags.dims.empty() || !flags.taps.empty()) {
    model = OrThrow(ModelOf(OrThrow(CompileModel(model, flags.targets, options))));
  }
  const proto::Manifest& manifest = std::get<Module>(model.contents).manifest;
  if (flags.json) return console.Result(ManifestJson(manifest));

  std::string text =
      absl::StrFormat("inputs\n%soutputs\n%sbuild\n%s", FormatPorts(model.interface.inputs),
                      FormatPorts(model.interface.outputs), FormatBuild(manifest.build()));
  for (const proto::Variant& variant : manifest.variants()) {
    text += "\n" + FormatVariant(manifest, variant);
  }
  console.Result(text);
}

}  // namespace ferry::cli
