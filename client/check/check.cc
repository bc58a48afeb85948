#include "client/check/check.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "client/fleet.h"
#include "common/about.h"
#include "common/status.h"
#include "compiler/reference.h"

namespace ferry {
namespace {

using Kind = Culprit::Kind;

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
    const Feeds expected = options_.expected ? *options_.expected : ReferenceFeeds();
    CheckReport report;
    bool has_nan = false;
    for (const auto& [name, tensor] : outputs) {
      report.outputs.push_back({name});
      if (!expected.contains(name)) continue;
      report.outputs.back().difference = Compare(tensor, expected.at(name), tolerance_);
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

  Feeds ReferenceFeeds() {
    ReferenceOutputs reference =
        OrThrow(RunReference(*source_, compile_, inputs_, session_.options().call.cancelled));
    tolerance_.through_float16 |= reference.has_float16;
    return std::move(reference.outputs);
  }

  bool AgreesWithReference(const NamedTensors& outputs) {
    const Feeds reference = ReferenceFeeds();
    return std::ranges::all_of(outputs, [&](const auto& output) {
      return Compare(output.second, reference.at(output.first), tolerance_).ok();
    });
  }

  std::vector<Sought> Divergences() const {
    // The user's atol suits the size of the outputs, which need not be that of other values.
    const Tolerance inner = {.rtol = tolerance_.rtol,
                             .atol = tolerance_.atol == 0.0 ? tolerance_.atol : std::nullopt,
                             .through_float16 = tolerance_.through_float16};
    std::vector<Sought> sought = {{Kind::kDiverges, inner}, {Kind::kRewritten, inner}};
    // Deep in a network, rounding alone takes a few elements past the tolerance, and must not be
    // blamed for an overflow further on.
    if (inner.through_float16) {
      sought.insert(sought.begin(), {Kind::kDiverges, {.through_float16 = true, .slack = 10}});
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
  CompileOptions compile_;
  std::vector<Tensor> inputs_;
  std::unique_ptr<Device> host_;
};

}  // namespace

bool CheckReport::ok() const {
  return std::ranges::all_of(
      outputs, [](const Output& output) { return !output.difference || output.difference->ok(); });
}

absl::StatusOr<ReferenceOutputs> RunReference(const ModelSource& source,
                                              const CompileOptions& options,
                                              std::span<const Tensor> inputs,
                                              const std::function<bool()>& cancelled) {
  const auto run = [&] {
    const Reference reference = CompileReference(source, options);
    const auto executable = OrThrow(OrThrow(OpenDevice({}, "cpu"))->Load(reference.module, {}));
    const RunResult result = OrThrow(executable->Run(inputs, {.cancelled = cancelled}));
    ReferenceOutputs computed = {.has_float16 = reference.has_float16};
    for (size_t next = 0; const auto& output : reference.module.manifest.outputs()) {
      computed.outputs[output.name()] = result.outputs[next++];
    }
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
