// ferry compile: a model becomes a .ferry file.

#include <filesystem>

#include "absl/strings/str_join.h"
#include "client/cli/calibrate.h"
#include "client/cli/commands.h"
#include "client/cli/options.h"
#include "common/arrays/output_files.h"
#include "common/module_file.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {

void CompileCommand(const Flags& flags, Console& console) {
  const std::filesystem::path path = flags.models.front();
  const std::string output = flags.output.empty() ? path.stem().string() + ".ferry" : flags.output;
  const CompileOptions options = CompileOptionsOf(flags, console);
  CheckOutput(output, path);

  std::optional<QuantisationReport> report;
  const Model model = AtPrecision(OrThrow(OpenModel(path)), flags, console, &report);
  const Module module = OrThrow(CompileModel(model, flags.targets, options));
  StopIfInterrupted();
  OrThrow(SaveModule(module, output));

  std::vector<std::string> targets;
  for (const proto::Variant& variant : module.manifest.variants()) {
    targets.push_back(variant.target());
  }
  uint64_t bytes = 0;
  for (const Bytes& blob : module.blobs) bytes += blob.size();
  if (report) console.Result(ReportTable(*report));
  console.Result(absl::StrFormat("wrote %s for %s: %s of code and weights\n", Printable(output),
                                 absl::StrJoin(targets, ", "), FormatBytes(bytes)));
}

}  // namespace ferry::cli
