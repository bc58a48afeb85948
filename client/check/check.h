// Judges the outputs of a run, as `ferry run --check` does.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/check/compare.h"
#include "client/check/locate.h"
#include "client/session.h"

namespace ferry {

struct CheckOptions {
  // By the names of outputs, of which some may be absent. Without it, the reference's.
  std::optional<Feeds> expected;
  std::optional<double> rtol;
  std::optional<double> atol;
};

struct CheckReport {
  struct Output {
    std::string name;
    // Absent if nothing was expected of it.
    std::optional<Difference> difference;
  };

  std::vector<Output> outputs;
  // Sought if an output differs or holds a NaN.
  std::optional<Culprit> culprit;
  // A sentence that names it or says why none is named. Empty if none was sought.
  std::string diagnosis;

  bool ok() const;
};

struct ReferenceOutputs {
  Feeds outputs;
  // As Reference::has_float16, in compiler/reference.h.
  bool has_float16 = false;
  // As Tolerance::flips, for each output. Empty unless the model is quantised.
  std::map<std::string, double> flips;

  // `tolerance`, with what the model itself calls for at this output.
  Tolerance Suiting(const std::string& output, Tolerance tolerance) const;
};

// Compiles the reference and runs it on the host. `inputs` are those that `options` does not fix.
absl::StatusOr<ReferenceOutputs> RunReference(const ModelSource& source,
                                              const CompileOptions& options,
                                              std::span<const Tensor> inputs,
                                              const std::function<bool()>& cancelled);

// Refuses, before any work is done, options that cannot apply to the model with these taps.
absl::Status RequireCheckable(const Model& model, const std::vector<std::string>& taps,
                              const CheckOptions& options);

// `outputs` are what `session`, which is of `model` and has no state, gave for `feeds`. A mismatch
// is not an error.
absl::StatusOr<CheckReport> CheckRun(const Model& model, Session& session, const Feeds& feeds,
                                     const NamedTensors& outputs, const CheckOptions& options);

// A line for each output that differs, and then the diagnosis.
std::string DescribeProblems(const CheckReport& report);

}  // namespace ferry
