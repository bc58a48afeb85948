// Post-training quantisation: from a float model and samples of its inputs to a graph in int8.
// docs/quantising.md says how it chooses. All of this throws Error.

#pragma once

#include <string>
#include <vector>

#include "client/model.h"
#include "client/quantise/report.h"
#include "client/quantise/samples.h"

namespace ferry {

// An error of 0.1 is a cosine of 0.995.
inline constexpr double kDefaultMaxError = 0.1;

struct QuantiseOptions {
  // Patterns of nodes' names.
  std::vector<std::string> keep_float;
  // Layers stay in float until none, and no output, has a larger error on the samples.
  double max_error = kDefaultMaxError;
};

struct QuantisedModel {
  // It has the float model's interface, and takes the same dimensions and taps.
  Model model;
  QuantisationReport report;
};

// Of `compile` it reads the dimensions, the taps and `on_progress`. It reads the samples once, and
// keeps no more than a few. The same arguments give the same graph, on one kind of host.
QuantisedModel Quantise(const Model& model, const Samples& samples, const QuantiseOptions& options,
                        const CompileOptions& compile);

// For int8 with no samples, which suits only a model that is quantised already.
Model RequireQuantised(Model model, const CompileOptions& compile);

}  // namespace ferry
