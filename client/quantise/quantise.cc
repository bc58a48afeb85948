#include "client/quantise/quantise.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/quantise/measure.h"
#include "common/hash.h"
#include "common/status.h"
#include "common/text.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/text.h"
#include "compiler/import.h"
#include "compiler/quantise/plan.h"

namespace ferry {
namespace {

using quantise::Layer;
using quantise::Plan;

constexpr const char* kPrecisionOption = "precision=int8";
// Ranges come from all the samples, and errors from this many.
constexpr size_t kMeasuredSamples = 16;
// Ranking the layers takes a run for each layer and sample.
constexpr size_t kRankingSamples = 3;

bool HasIntegers(const Plan& plan) {
  return std::ranges::any_of(plan.layers(), &Layer::in_integers);
}

void RequireIntegers(const Plan& plan) {
  if (HasIntegers(plan)) return;
  std::map<std::string, int> counts;
  for (const Layer& layer : plan.layers()) ++counts[layer.reason];
  std::vector<std::string> causes;
  for (const auto& [reason, count] : counts) {
    causes.push_back(absl::StrFormat("for %s, %s", Count(count, "layer"), reason));
  }
  Fail("the model has nothing to quantise, so run it without int8: %s",
       causes.empty() ? "it has no convolution or matrix product" : absl::StrJoin(causes, "; "));
}

class Calibration {
 public:
  // The model's own outputs are the first `outputs` of the plan's, and taps follow.
  Calibration(Plan& plan, size_t outputs, double max_error, Progress progress)
      : plan_(plan),
        outputs_(outputs),
        max_error_(max_error),
        progress_(std::move(progress)),
        layer_errors_(plan.layers().size()) {}

  // Returns a hash of the samples.
  std::string Observe(std::optional<Sample> sample, const Samples& rest,
                      const std::vector<Port>& inputs) {
    const HostProgram observer = Compiled(plan_.Observer());
    Sha256Stream hash;
    for (; sample; sample = rest()) {
      progress_("calibrating on " + Printable(sample->name), 0, 1);
      CheckSample(*sample, inputs);
      hash.Add(Fingerprint({}, sample->feeds));
      const std::vector<Tensor> values = observer.Run(*sample);
      plan_.Observe(std::span(values).subspan(plan_.graph().outputs().size()));
      reservoir_.Offer(*std::move(sample));
    }
    for (const Sample& kept : reservoir_.kept()) {
      std::vector<Tensor>& outputs = exact_.emplace_back(observer.Run(kept));
      outputs.resize(outputs_);
    }
    plan_.ChooseGrids();
    return hash.Finish();
  }

  // Keeps in float those that cost too much.
  void TryLayers() {
    if (!HasIntegers(plan_)) return;
    const HostProgram trial = Compiled(plan_.Trial());
    MeasureLayers(trial);
    for (const size_t layer : InIntegers()) {
      if (layer_errors_[layer].value() <= max_error_) continue;
      plan_.KeepFloat(layer, absl::StrFormat("its error is above %g", max_error_));
    }
    if (ErrorWith(trial, InIntegers(), kMeasuredSamples) > max_error_) SpareTheOutputs(trial);
  }

  // The quickest form whose error is small enough, or else the most exact.
  Graph Finish() {
    Graph graph;
    for (const Plan::Reach reach : {Plan::Reach::kStreams, Plan::Reach::kLayers}) {
      graph = plan_.Quantised(reach);
      output_errors_ = OutputErrors(Compiled(graph.Clone()), std::nullopt, kMeasuredSamples);
      if (Largest(output_errors_) <= max_error_) break;
    }
    return graph;
  }

  QuantisationReport Report() const {
    QuantisationReport report = {.samples = reservoir_.offered()};
    for (size_t i = 0; const auto& [node, reason] : plan_.layers()) {
      report.layers.push_back({node->origins, node->op->name, layer_errors_[i++].value(), reason});
    }
    for (size_t i = 0; i < outputs_; ++i) {
      report.outputs.push_back({plan_.graph().outputs()[i].name, output_errors_[i].value()});
    }
    return report;
  }

 private:
  // Places among the plan's layers.
  using Layers = std::vector<size_t>;

  static double Largest(const std::vector<RelativeError>& errors) {
    double largest = 0;
    for (const RelativeError& error : errors)
      largest = std::max(largest, error.value().value_or(0));
    return largest;
  }

  HostProgram Compiled(Graph graph) const {
    return {std::move(graph), [this](const std::string& stage, int done, int total) {
              progress_(stage + " to calibrate", done, total);
            }};
  }

  Layers InIntegers() const {
    Layers layers(plan_.layers().size());
    std::iota(layers.begin(), layers.end(), 0);
    std::erase_if(layers, [&](size_t layer) { return !plan_.layers()[layer].in_integers(); });
    return layers;
  }

  Tensor Switches(const Layers& rounded) const {
    std::vector<int64_t> switches(plan_.layers().size());
    for (const size_t layer : rounded) switches[layer] = 1;
    return Tensor::FromInts(DType::kBool, {std::ssize(switches)}, switches);
  }

  void MeasureLayers(const HostProgram& trial) {
    for (const Sample& sample : reservoir_.kept()) {
      progress_("measuring the layers' errors", 0, 1);
      const std::vector<Tensor> sums = trial.Run(sample, Switches({}));
      for (size_t next = 0; const size_t layer : InIntegers()) {
        layer_errors_[layer].AddSquares(sums[next].DoubleAt(0), sums[next + 1].DoubleAt(0));
        next += 2;
      }
    }
  }

  // The program's last outputs are the plan's.
  std::vector<RelativeError> OutputErrors(const HostProgram& program,
                                          const std::optional<Tensor>& switches,
                                          size_t most_samples) const {
    std::vector<RelativeError> errors(outputs_);
    for (size_t i = 0; i < std::min(most_samples, exact_.size()); ++i) {
      progress_("measuring the outputs' errors", 0, 1);
      const std::vector<Tensor> all = program.Run(reservoir_.kept()[i], switches);
      const std::span got = std::span(all).last(plan_.graph().outputs().size());
      for (size_t k = 0; k < outputs_; ++k) errors[k].Add(got[k], exact_[i][k]);
    }
    return errors;
  }

  double ErrorWith(const HostProgram& trial, const Layers& rounded, size_t most_samples) const {
    return Largest(OutputErrors(trial, Switches(rounded), most_samples));
  }

  // A layer's own error does not tell how much of it reaches the outputs, so each is tried alone.
  // Then as many of the most harmless as fit within the limit stay in integers.
  void SpareTheOutputs(const HostProgram& trial) {
    Layers layers = InIntegers();
    std::map<size_t, double> harm;
    for (const size_t layer : layers) harm[layer] = ErrorWith(trial, {layer}, kRankingSamples);
    std::ranges::stable_sort(layers, {}, [&](size_t layer) { return harm.at(layer); });
    size_t fit = 0;
    for (size_t too_many = layers.size(); too_many - fit > 1;) {
      const size_t count = std::midpoint(fit, too_many);
      const Layers first(layers.begin(), layers.begin() + static_cast<int64_t>(count));
      (ErrorWith(trial, first, kMeasuredSamples) <= max_error_ ? fit : too_many) = count;
    }
    for (const size_t layer : std::span(layers).subspan(fit)) {
      plan_.KeepFloat(layer, absl::StrFormat("it takes the outputs' error past %g (alone, to %.2g)",
                                             max_error_, harm.at(layer)));
    }
  }

  Plan& plan_;
  const size_t outputs_;
  const double max_error_;
  const Progress progress_;
  Reservoir reservoir_{kMeasuredSamples};
  // The float model's outputs, for each sample that is kept.
  std::vector<std::vector<Tensor>> exact_;
  std::vector<RelativeError> layer_errors_;
  std::vector<RelativeError> output_errors_;
};

void RequireQuantisable(const Model& model, const QuantiseOptions& options) {
  if (!(options.max_error > 0))
    Fail("the largest error must be above 0, not %g", options.max_error);
  if (std::holds_alternative<Module>(model.contents))
    Fail("a module is compiled already, and cannot be quantised; give the model that it came from");
  for (const Port& input : model.interface.inputs) {
    if (!input.needs_value) continue;
    Unsupported(
        "the value of input \"%s\" decides a shape, so no one graph can be quantised; make it a "
        "constant of the model",
        input.name);
  }
}

std::vector<std::string> Derivation(const ModelSource& source, const std::string& samples_hash,
                                    const QuantiseOptions& options) {
  std::vector<std::string> facts = {
      kPrecisionOption, "float_source=" + Sha256(source.contents.view()), "samples=" + samples_hash,
      absl::StrFormat("max_error=%g", options.max_error)};
  for (const std::string& pattern : options.keep_float)
    facts.push_back("keep_float=" + Printable(pattern));
  return facts;
}

}  // namespace

QuantisedModel Quantise(const Model& model, const Samples& samples, const QuantiseOptions& options,
                        const CompileOptions& compile) {
  RequireQuantisable(model, options);
  std::vector<Port> inputs = model.interface.inputs;
  CheckDims(inputs, compile.dims);
  std::optional<Sample> first = samples();
  if (!first) Fail("there are no samples to calibrate on; give some of the model's usual inputs");
  // A size that the samples do not have stays a symbol, until the result is compiled.
  SymbolValues dims = compile.dims;
  for (const auto& [symbol, size] : CheckSample(*first, inputs)) {
    if (dims.contains(symbol) && dims.at(symbol) != size) dims.erase(symbol);
  }
  FixDims(inputs, dims);

  const auto& source = std::get<ModelSource>(model.contents);
  Graph imported = Import(source, {.dims = dims, .taps = compile.taps});
  if (quantise::IsQuantised(imported))
    Fail("the model is quantised already; run it as it is, with no samples");
  Plan plan(std::move(imported), options.keep_float);
  RequireIntegers(plan);

  Calibration calibration(
      plan, model.interface.outputs.size(), options.max_error,
      compile.on_progress ? compile.on_progress : [](auto&&...) {});
  const std::string samples_hash = calibration.Observe(std::move(first), samples, inputs);
  calibration.TryLayers();
  const ModelSource quantised = {.contents = Bytes::CopyOf(ToString(calibration.Finish())),
                                 .derivation = Derivation(source, samples_hash, options)};
  return {{quantised, {model.interface.inputs, model.interface.outputs}}, calibration.Report()};
}

Model RequireQuantised(Model model, const CompileOptions& compile) {
  auto* source = std::get_if<ModelSource>(&model.contents);
  if (source == nullptr) {
    OrThrow(PrecisionOf(std::get<Module>(model.contents), "int8"));
  } else if (quantise::IsQuantised(Import(*source, {.dims = compile.dims}))) {
    source->derivation = {kPrecisionOption};
  } else {
    Fail(
        "int8 needs samples of the model's inputs, to find the ranges of its values; pass "
        "--calibrate SAMPLES, or in Python calibrate=");
  }
  return model;
}

}  // namespace ferry
