#include "client/cli/calibrate.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "client/cli/inputs.h"
#include "client/cli/options.h"
#include "client/quantise/sample_files.h"
#include "common/status.h"

namespace ferry::cli {

bool AsksForInt8(const Flags& flags) {
  const std::vector<std::string> precisions = absl::StrSplit(flags.precision, ',');
  return std::ranges::count(precisions, "int8") != 0;
}

void CheckCalibrationFlags(const Flags& flags) {
  const CalibrationFlags& calibration = flags.calibration;
  if (calibration.samples.empty()) {
    if (calibration.keep_float.empty() && !calibration.max_error) return;
    Fail("--keep-float and --max-error apply only with --precision int8 --calibrate SAMPLES");
  }
  if (!AsksForInt8(flags)) Fail("--calibrate applies only with --precision int8; add that");
}

Model InInt8(const Model& model, const SymbolValues& dims, const Flags& flags, Console& console,
             std::optional<QuantisationReport>* report) {
  const CalibrationFlags& calibration = flags.calibration;
  const CompileOptions compile = {
      .dims = dims, .taps = flags.taps, .on_progress = CompileProgress(console)};
  if (calibration.samples.empty()) return RequireQuantised(model, compile);

  bool has_image = false;
  const Samples samples = SamplesIn(calibration.samples, model.interface.inputs, dims,
                                    ImageDecoder(flags.image, has_image));
  QuantisedModel quantised =
      Quantise(model, samples,
               {calibration.keep_float, calibration.max_error.value_or(kDefaultMaxError)}, compile);
  if (!has_image && flags.inputs.empty() && flags.image != ImageFlags())
    console.Warning("--resize, --mean, --std, --white and --bgr had no image to prepare");
  if (quantised.report.LayersInIntegers() == 0) {
    console.Warning("every layer stays in float; the report of `ferry compile` says why");
  }
  if (report == nullptr) {
    console.Note(ReportSummary(quantised.report));
  } else {
    *report = std::move(quantised.report);
  }
  return std::move(quantised.model);
}

Model AtPrecision(const Model& model, const Flags& flags, Console& console,
                  std::optional<QuantisationReport>* report) {
  return flags.precision == "int8" ? InInt8(model, ParseDims(flags.dims), flags, console, report)
                                   : model;
}

}  // namespace ferry::cli
