#include "client/tune/tuner.h"

#include <algorithm>
#include <array>

#include "client/bench/measure.h"
#include "client/check/compare.h"
#include "client/manifest_summary.h"
#include "client/module_cache.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

using Outcome = TuneReport::Outcome;

// Of timing the whole model, with and without the new configs.
constexpr size_t kFewestRounds = 6;
constexpr size_t kMostRounds = 60;
constexpr double kTurnMilliseconds = 10;
// It gets at least this part of the budget.
constexpr double kConfirmingShare = 0.15;
// A contraction that takes less of the run is not worth a trial.
constexpr double kLeastShare = 0.002;

class Tuner {
 public:
  Tuner(const Model& model, Feeds feeds, std::span<const Rig> rigs, const TuneOptions& options)
      : model_(model),
        rigs_(rigs),
        options_(options),
        feeds_(std::move(feeds)),
        records_(LoadTuning(rigs[0].device.info())) {
    if (!std::holds_alternative<ModelSource>(model.contents))
      Fail("the model is a module, which is compiled already; give the ONNX or .fg file");
    std::vector<Port> inputs = model.interface.inputs;
    CheckDims(inputs, options.dims);
    FixDims(inputs, options.dims);
    MakeUpInputs(inputs, feeds_);
    compile_.dims = options.dims;
    compile_.dims.merge(CheckFeeds(inputs, feeds_));
    for (const Port& input : inputs) {
      if (input.needs_value) compile_.fixed_inputs[input.name] = feeds_.at(input.name);
    }
    compile_.on_progress = [this](const std::string&, int, int) {
      CheckFor(rigs_[0].call.cancelled)();
    };
  }

  TuneReport Run() && {
    const absl::Duration start = MonotonicTime();
    options_.on_progress("profiling the model");
    before_ = Compiled(records_);
    FindSubjects();
    // Compiling, loading and timing again take about this, even if the cache had the first module.
    const absl::Duration needed =
        absl::Milliseconds(4 * kFewestRounds * std::max(report_.before_ms, kTurnMilliseconds)) +
        2 * (MonotonicTime() - start);
    const absl::Duration left = options_.deadline - MonotonicTime();
    const absl::Duration reserve = std::min(std::max(needed, left * kConfirmingShare), left / 2);

    const auto on_step = [&](const Subject& subject) {
      Save({&subject, 1});
      options_.on_progress("timed " + Count(++steps_, "set") + " of configs");
    };
    report_.has_more_to_try =
        Search(rigs_, report_.subjects, {options_.deadline - reserve, on_step});
    const auto is_new = [](const Subject& s) { return s.record.best != s.record.config; };
    if (std::ranges::none_of(report_.subjects, is_new)) return std::move(report_);

    options_.on_progress("timing the whole model again");
    const absl::StatusOr<Outcome> outcome = Catch([&] { return Confirm(); });
    const bool is_late =
        absl::IsCancelled(outcome.status()) && MonotonicTime() >= options_.deadline;
    report_.outcome = is_late ? Outcome::kOutOfTime : OrThrow(outcome);
    for (Subject& subject : report_.subjects) {
      TuningRecord& record = subject.record;
      if (report_.outcome == Outcome::kKept) record.config = record.best;
      if (report_.outcome == Outcome::kOutOfTime || !is_new(subject)) continue;
      record.best = record.config;
      record.speed = 1;
    }
    Save(report_.subjects);
    return std::move(report_);
  }

 private:
  Module Compiled(const TuningRecords& records) {
    const proto::DeviceInfo& device = rigs_[0].device.info();
    compile_.targets = {OrThrow(TargetFor(device))};
    compile_.targets[0].tuning = records.Configs();
    return OrThrow(CompileThroughCache(std::get<ModelSource>(model_.contents),
                                       model_.interface.external_files, compile_, device));
  }

  void FindSubjects() {
    const Rig& rig = rigs_[0];
    const std::unique_ptr<Executable> executable = OrThrow(rig.device.Load(before_, rig.load));
    const int threads = executable->load_report().threads;
    if (records_.threads != 0 && records_.threads != threads) {
      Fail("this kind of device was tuned with %s; pass --threads %d, or start afresh with --reset",
           Count(records_.threads, "thread"), records_.threads);
    }
    records_.threads = threads;
    const ProfileResult profile =
        OrThrow(executable->Profile(ArgumentsFor(before_, feeds_), 1, rig.call));
    report_.before_ms = absl::ToDoubleMilliseconds(profile.total_time);
    const std::vector<KernelSummary> kernels = KernelsOf(before_.manifest.variants(0));
    for (Contraction& contraction :
         FindContractions(std::get<ModelSource>(model_.contents), compile_)) {
      const std::set<std::string> nodes(contraction.nodes.begin(), contraction.nodes.end());
      Subject subject = {.record = records_.contractions[contraction.key]};
      for (size_t i = 0; i < kernels.size(); ++i) {
        if (std::ranges::any_of(kernels[i].nodes,
                                [&](const auto& node) { return nodes.contains(node); }))
          subject.ms += absl::ToDoubleMilliseconds(profile.steps.at(i).time);
      }
      subject.contraction = std::move(contraction);
      if (subject.ms >= kLeastShare * report_.before_ms)
        report_.subjects.push_back(std::move(subject));
    }
    std::ranges::stable_sort(report_.subjects, std::greater(), &Subject::ms);
  }

  void Save(std::span<const Subject> subjects) const {
    TuningRecords changed = {records_.kind, records_.device, records_.target, records_.threads};
    for (const Subject& subject : subjects)
      changed.contractions[subject.contraction.key] = subject.record;
    SaveTuning(changed);
  }

  Outcome Confirm() {
    Rig rig = rigs_[0];
    rig.load.cancelled = rig.call.cancelled = [&, asked = rig.call.cancelled] {
      return MonotonicTime() >= options_.deadline || (asked && asked());
    };
    compile_.on_progress = [&](const std::string&, int, int) { CheckFor(rig.call.cancelled)(); };
    TuningRecords hopeful = records_;
    for (const Subject& subject : report_.subjects)
      hopeful.contractions[subject.contraction.key].config = subject.record.best;
    const std::array<Module, 2> modules = {before_, Compiled(hopeful)};
    const std::vector<Tensor> arguments = ArgumentsFor(before_, feeds_);

    std::array<std::unique_ptr<Executable>, 2> loaded;
    std::array<std::vector<Tensor>, 2> outputs;
    for (const int side : {0, 1}) {
      loaded[side] = OrThrow(rig.device.Load(modules[side], rig.load));
      outputs[side] = OrThrow(loaded[side]->Run(arguments, rig.call)).outputs;
    }
    for (size_t i = 0; i < outputs[0].size(); ++i) {
      if (!Compare(outputs[1].at(i), outputs[0][i], {}).ok()) return Outcome::kWrong;
    }

    const BenchOptions turn = {
        .runs = static_cast<int>(std::clamp(kTurnMilliseconds / report_.before_ms, 1.0, 1000.0)),
        .warm_up = absl::ZeroDuration()};
    std::vector<double> ratios;
    for (absl::Duration round;
         ratios.size() < kMostRounds && MonotonicTime() + 2 * round < options_.deadline;) {
      const absl::Duration start = MonotonicTime();
      std::array<double, 2> times{};
      for (const size_t side : {ratios.size() % 2, 1 - (ratios.size() % 2)})
        times[side] = std::max(
            Median(OrThrow(loaded[side]->Bench(arguments, turn, rig.call)).samples_ms), 1e-6);
      ratios.push_back(times[1] / times[0]);
      round = MonotonicTime() - start;
    }
    if (ratios.size() < kFewestRounds) return Outcome::kOutOfTime;
    report_.ratio = EstimateRatio(ratios);
    // It must seem faster, and be sure not to be slower.
    const bool is_faster = report_.ratio->value < 1 && report_.ratio->ci99.high < kSameSpeed.high;
    if (is_faster) return Outcome::kKept;
    return report_.ratio->value < 1 && ratios.size() < kMostRounds ? Outcome::kOutOfTime
                                                                   : Outcome::kNoFaster;
  }

  const Model& model_;
  const std::span<const Rig> rigs_;
  const TuneOptions& options_;
  Feeds feeds_;
  TuningRecords records_;
  CompileOptions compile_;
  Module before_;
  TuneReport report_;
  int steps_ = 0;
};

}  // namespace

TuneReport Tune(const Model& model, Feeds feeds, std::span<const Rig> rigs,
                const TuneOptions& options) {
  return Tuner(model, std::move(feeds), rigs, options).Run();
}

}  // namespace ferry
