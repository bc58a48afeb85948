#include "client/check/check.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "client/fleet.h"
#include "common/about.h"
#include "common/status.h"
#include "compiler/graph/text.h"
#include "compiler/import.h"
#include "compiler/quantise/layers.h"
#include "compiler/quantise/nudge.h"
#include "compiler/reference.h"

namespace ferry {
namespace {

using Kind = Culprit::Kind;

// Scaling by these moves a quantised value by up to one step. The few elements of a small output
// say little of how far they may move, so nudges go on until each has given this many readings.
constexpr std::array kNudges = {0x1p-8, -0x1p-8, 0x1.8p-9, -0x1.8p-9, 0x1p-9, -0x1p-9};
constexpr int64_t kEnoughReadings = 64;
// How much further than the nudges a right run may move an output.
constexpr double kFlipMargin = 2;
// Flips breed flips in later kernels, so a kernel that is this many steps out is sought first.
constexpr double kManySteps = 32;

ReferenceOutputs RunPlainly(const ModelSource& source, const CompileOptions& options,
                            std::span<const Tensor> inputs,
                            const std::function<bool()>& cancelled) {
  const Reference reference = CompileReference(source, options);
  const auto executable = OrThrow(OrThrow(OpenDevice({}, "cpu"))->Load(reference.module, {}));
  const RunResult result = OrThrow(executable->Run(inputs, {.cancelled = cancelled}));
  ReferenceOutputs computed = {.has_float16 = reference.has_float16};
  for (size_t next = 0; const auto& output : reference.module.manifest.outputs()) {
    computed.outputs[output.name()] = result.outputs[next++];
  }
  return computed;
}

// What one flip does to an output depends on the model, from nothing to all of its rounding error.
// So it is measured, by running the quantised graph again with flips in it.
std::map<std::string, double> MeasureFlips(const Graph& graph, const Feeds& outputs,
                                           const std::function<Feeds(const ModelSource&)>& run) {
  std::map<std::string, double> flips;
  for (int64_t runs = 0; const double share : kNudges) {
    ++runs;
    bool is_enough = true;
    for (const auto& [name, nudged] :
         run({Bytes::CopyOf(ToString(quantise::Nudged(graph, share)))})) {
      const double moved = Compare(nudged, outputs.at(name), {}).max_error.value_or(0);
      flips[name] = std::max(flips[name], std::isfinite(moved) ? kFlipMargin * moved : 0);
      is_enough = is_enough && runs * nudged.elements() >= kEnoughReadings;
    }
    if (is_enough) break;
  }
  return flips;
}

std::string Sentence(const Culprit& culprit) {
  std::string kernel = culprit.kernel;
  if (!culprit.nodes.empty()) {
    absl::StrAppendFormat(&kernel, ", of node%s \"%s\"", culprit.nodes.size() == 1 ? "" : "s",
                          absl::StrJoin(culprit.nodes, "\", \""));
  }
  if (culprit.kind == Kind::kMakesNan) return "the first kernel to make a NaN is " + kernel;
  return absl::StrFormat("the first kernel to diverge is %s: %s", kernel, culprit.detail);
}

class Checker {
 public:
  Checker(const Model& model, Session& session, const Feeds& feeds, const CheckOptions& options)
      : source_(std::get_if<ModelSource>(&model.contents)),
        session_(session),
        feeds_(feeds),
        options_(options),
        tolerance_{options.rtol, options.atol, session.options().precision == "fp16"} {
    if (source_ == nullptr) return;
    compile_ = session.ExactOptions(feeds);
    std::vector<Port> passed = session.inputs();
    std::erase_if(passed, [](const Port& input) { return input.needs_value; });
    inputs_ = InOrder(passed, feeds);
  }

  CheckReport Check(const NamedTensors& outputs) {
    // Given values need the reference too if the model is quantised, for their tolerance.
    if (!options_.expected ||
        (source_ != nullptr && quantise::IsQuantised(Import(*source_, compile_)))) {
      ComputeReference();
    }
    const Feeds expected = options_.expected ? *options_.expected : reference_.outputs;
    CheckReport report;
    bool has_nan = false;
    for (const auto& [name, tensor] : outputs) {
      report.outputs.push_back({name});
      if (!expected.contains(name)) continue;
      report.outputs.back().difference =
          Compare(tensor, expected.at(name), reference_.Suiting(name, tolerance_));
      has_nan = has_nan || HasNan(tensor);
    }
    if (report.ok() && !has_nan) return report;
    const absl::Status status = Catch([&] { Diagnose(outputs, has_nan, report); });
    if (absl::IsCancelled(status)) OrThrow(status);
    if (!status.ok()) report.diagnosis = "no kernel is named, as " + std::string(status.message());
    return report;
  }

 private:
  Device& Host() {
    if (!host_) host_ = OrThrow(OpenDevice({}, "cpu"));
    return *host_;
  }

  void ComputeReference() {
    if (!reference_.outputs.empty()) return;
    reference_ =
        OrThrow(RunReference(*source_, compile_, inputs_, session_.options().call.cancelled));
    tolerance_.through_float16 |= reference_.has_float16;
  }

  bool AgreesWithReference(const NamedTensors& outputs) {
    ComputeReference();
    return std::ranges::all_of(outputs, [&](const auto& output) {
      const auto& [name, tensor] = output;
      return Compare(tensor, reference_.outputs.at(name), reference_.Suiting(name, tolerance_))
          .ok();
    });
  }

  std::vector<Sought> Divergences() const {
    // The user's atol suits the size of the outputs, which need not be that of other values.
    const Tolerance inner = {.rtol = tolerance_.rtol,
                             .atol = tolerance_.atol == 0.0 ? tolerance_.atol : std::nullopt,
                             .through_float16 = tolerance_.through_float16,
                             .byte_flips = reference_.flips.empty() ? 0.0 : 1.0};
    std::vector<Sought> sought = {{Kind::kDiverges, inner}, {Kind::kRewritten, inner}};
    // Deep in a network, rounding alone takes a few elements past the tolerance, and must not be
    // blamed for an overflow further on.
    if (inner.through_float16 || inner.byte_flips > 0) {
      const Tolerance gross = {
          .through_float16 = true, .slack = 10, .byte_flips = kManySteps * inner.byte_flips};
      sought.insert(sought.begin(), {Kind::kDiverges, gross});
    }
    return sought;
  }

  void Diagnose(const NamedTensors& outputs, bool has_nan, CheckReport& report) {
    if (source_ == nullptr) Fail("a module holds no graph; give the model that it came from");
    const auto in_input = std::ranges::find_if(feeds_, [](auto& f) { return HasNan(f.second); });
    const bool was_given_nan = has_nan && in_input != feeds_.end();
    const bool diverges = !report.ok() && !(options_.expected && AgreesWithReference(outputs));
    std::vector<Sought> sought = diverges ? Divergences() : std::vector<Sought>();
    if (has_nan && !was_given_nan) sought.push_back({Kind::kMakesNan});

    const SessionOptions& run = session_.options();
    report.culprit =
        Locate({*source_, compile_, inputs_, session_.mutable_device(), Host(), run.load, run.call},
               sought);
    if (report.culprit) {
      report.diagnosis = Sentence(*report.culprit);
    } else if (was_given_nan) {
      report.diagnosis = absl::StrFormat("input \"%s\" holds a NaN", in_input->first);
    } else if (has_nan && !diverges) {
      report.diagnosis = "no kernel makes a NaN; it is in a weight, or from a serial operator";
    } else if (!diverges) {
      report.diagnosis =
          "no kernel diverges, as the outputs agree with the reference; were the expected values "
          "made by this model, from these inputs?";
    } else {
      report.diagnosis =
          "no one kernel diverges: small errors add up, or something other than a kernel magnifies "
          "them";
    }
  }

  const ModelSource* source_;  // Null for a module.
  Session& session_;
  const Feeds& feeds_;
  const CheckOptions& options_;
  Tolerance tolerance_;
  ReferenceOutputs reference_;  // Empty until it is needed.
  CompileOptions compile_;
  std::vector<Tensor> inputs_;
  std::unique_ptr<Device> host_;
};

}  // namespace

bool CheckReport::ok() const {
  return std::ranges::all_of(
      outputs, [](const Output& output) { return !output.difference || output.difference->ok(); });
}

Tolerance ReferenceOutputs::Suiting(const std::string& output, Tolerance tolerance) const {
  tolerance.through_float16 |= has_float16;
  if (flips.contains(output)) tolerance.flips = flips.at(output);
  return tolerance;
}

absl::StatusOr<ReferenceOutputs> RunReference(const ModelSource& source,
                                              const CompileOptions& options,
                                              std::span<const Tensor> inputs,
                                              const std::function<bool()>& cancelled) {
  const auto run = [&] {
    ReferenceOutputs computed = RunPlainly(source, options, inputs, cancelled);
    const Graph graph = Import(source, options);
    if (!quantise::IsQuantised(graph)) return computed;
    computed.flips = MeasureFlips(graph, computed.outputs, [&](const ModelSource& nudged) {
      return RunPlainly(nudged, {.on_progress = options.on_progress}, inputs, cancelled).outputs;
    });
    return computed;
  };
  return About("the reference", Catch(run));
}

absl::Status RequireCheckable(const Model& model, const std::vector<std::string>& taps,
                              const CheckOptions& options) {
  return Catch([&] {
    for (const double tolerance : {options.rtol.value_or(0), options.atol.value_or(0)}) {
      if (tolerance >= 0 && std::isfinite(tolerance)) continue;
      Fail("--rtol and --atol must be finite numbers, 0 or more, not %g", tolerance);
    }
    if (!options.expected) {
      if (std::holds_alternative<ModelSource>(model.contents)) return;
      Fail(
          "a compiled module has no reference to be checked against; give the model that it came "
          "from, or the right outputs with --expect FILE.npz");
    }
    if (options.expected->empty()) Fail("the expected outputs are none, so nothing is checked");
    const std::vector<Port>& outputs = model.interface.outputs;
    for (const auto& [name, tensor] : *options.expected) {
      if (FindPort(outputs, name) != nullptr || std::ranges::count(taps, name) != 0) continue;
      Fail("the expected array \"%s\" is neither an output nor a tap; the outputs are: %s", name,
           Describe(outputs));
    }
  });
}

absl::StatusOr<CheckReport> CheckRun(const Model& model, Session& session, const Feeds& feeds,
                                     const NamedTensors& outputs, const CheckOptions& options) {
  FERRY_RETURN_IF_ERROR(RequireCheckable(model, session.options().taps, options));
  return Catch([&] { return Checker(model, session, feeds, options).Check(outputs); });
}

std::string DescribeProblems(const CheckReport& report) {
  std::string text;
  for (const auto& [name, difference] : report.outputs) {
    if (!difference || difference->ok()) continue;
    absl::StrAppendFormat(&text, "output \"%s\": %s\n", name, difference->problem);
  }
  return text + report.diagnosis;
}

}  // namespace ferry
