#include "client/bench/suite.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/bench/measure.h"
#include "client/bench/records.h"
#include "client/bench/turns.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

// Each of these threads only waits for an agent.
constexpr size_t kMaxParallelAgents = 64;

struct Row {
  BenchReport report;
  const Match* match = nullptr;
  // These two are set unless the report has an error.
  const PreparedModel* model = nullptr;
  Module module;
  // The earlier row of the same device that it is compared with.
  std::optional<size_t> rival;

  Contender AsContender() const {
    return {RecordedName(report.model), module, model->feeds(), report.median_ms};
  }
};

void Check(const Row& row, const std::vector<Tensor>& outputs, BenchReport& report) {
  const auto* reference = row.model->reference(report.precision);
  if (reference == nullptr) return;
  if (!reference->ok()) {
    return report.warnings.push_back("the outputs are unchecked: " +
                                     std::string(reference->status().message()));
  }
  const Tolerance tolerance = {.through_float16 = report.precision == "fp16"};
  report.check = Agreement::kAgrees;
  for (size_t next = 0; const auto& output : row.module.manifest.outputs()) {
    const Difference difference =
        Compare(outputs.at(next++), (*reference)->outputs.at(output.name()),
                (*reference)->Suiting(output.name(), tolerance));
    if (difference.ok()) continue;
    report.check = Agreement::kDiffers;
    report.failure.Update(absl::FailedPreconditionError(absl::StrFormat(
        "output \"%s\" differs from the reference: %s; `ferry run --check` names the kernel",
        output.name(), difference.problem)));
  }
}

class Suite {
 public:
  Suite(Server& fleet, const SuiteOptions& options)
      : fleet_(fleet), options_(options), stop_if_cancelled_(CheckFor(options.call.cancelled)) {}

  void Prepare(const std::vector<Match>& devices, std::vector<SuiteModel>& models) {
    const bool compare = options_.compare.value_or(models.size() <= 2);
    const size_t precisions = options_.precisions.size();
    for (size_t m = 0; m < models.size(); ++m) {
      for (size_t d = 0; d < devices.size(); ++d) {
        for (size_t p = 0; p < precisions; ++p) {
          Row& row = rows_.emplace_back(PrepareRow(models[m], devices[d], options_.precisions[p]));
          if (compare && m > 0) row.rival = (d * precisions) + p;
          if (compare && models.size() == 1 && p > 0) row.rival = d * precisions;
          stop_if_cancelled_();
        }
      }
    }
  }

  std::vector<BenchReport> Run() {
    std::map<std::string, std::vector<Row*>> by_agent;
    for (Row& row : rows_) {
      if (row.report.error.ok()) by_agent[AgentOf(row.report.device)].push_back(&row);
    }
    std::vector<std::vector<Row*>> lanes;
    for (auto& [agent, rows] : by_agent) lanes.push_back(std::move(rows));

    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t lane = next++; lane < lanes.size(); lane = next++) RunLane(lanes[lane]);
    };
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min(lanes.size(), kMaxParallelAgents))
      helpers.emplace_back(work);
    work();
    helpers.clear();
    stop_if_cancelled_();

    std::vector<BenchReport> reports;
    for (Row& row : rows_) reports.push_back(std::move(row.report));
    return reports;
  }

 private:
  Row PrepareRow(SuiteModel& model, const Match& match, const std::string& precision) const {
    Row row = {.report = {.model = model.path,
                          .device = match.device.id(),
                          .target = match.device.target(),
                          .precision = precision,
                          .agent_version = match.version,
                          .rate_hz = options_.bench.rate_hz,
                          .duration = options_.bench.duration},
               .match = &match};
    row.report.error = Catch([&] {
      OrThrow(model.prepared.status());
      row.report.offline = !match.online.ok();
      OrThrow(match.online);
      PreparedModel::Built built = model.prepared->For(match.device, precision);
      if (options_.check) {
        Progress("computing the reference of " + model.path);
        model.prepared->ComputeReference(precision, options_.call.cancelled);
      }
      row.model = &*model.prepared;
      row.module = std::move(built.module);
      row.report.precision = built.precision;
      row.report.module_hash = ModuleHash(row.module.manifest);
      row.report.compiler_version = row.module.manifest.build().compiler_version();
    });
    return row;
  }

  // A device belongs to one lane, and so do its rivals and its baselines.
  void RunLane(const std::vector<Row*>& rows) const {
    std::optional<Gate> gate;
    if (options_.baseline) gate.emplace(*options_.history, *options_.baseline);
    for (Row* row : rows) {
      BenchReport& report = row->report;
      std::unique_ptr<Device> device;
      report.error = Catch([&] {
        stop_if_cancelled_();
        device = fleet_.Open(row->match->device);
        Time(*device, *row);
      });
      if (!report.error.ok()) continue;
      if (gate) report.failure.Update(Catch([&] { HoldToBaseline(*device, *gate, *row); }));
      report.failure.Update(Catch([&] { CompareWithRival(*device, *row); }));
      if (absl::IsCancelled(Catch(stop_if_cancelled_))) return;
      Keep(*row);
      if (options_.on_done) options_.on_done(report);
    }
  }

  void Time(Device& device, Row& row) const {
    const Workload work = {.arguments = ArgumentsFor(row.module, row.model->feeds()),
                           .feeds = row.model->feeds(),
                           .made_up = row.model->made_up()};
    LoadOptions load = CancellableLoad();
    load.title = RecordedName(row.report.model);
    BenchOptions bench = options_.bench;
    if (options_.watch) options_.watch(row.report, bench);
    const std::unique_ptr<Executable> executable = OrThrow(device.Load(row.module, load));
    // A row with an error has no times at all.
    BenchReport report = row.report;
    Check(row, Measure(*executable, device.info(), work, bench, options_.call, report), report);
    row.report = std::move(report);
  }

  void HoldToBaseline(Device& device, Gate& gate, Row& row) const {
    gate.Judge(row.report, [&](const Module& module, double typical_ms, double limit) {
      const Contender own = row.AsContender();
      const Contender baseline = {own.title + "'s baseline", module, own.feeds, typical_ms};
      return TimeInTurns(device, baseline, own, TurnOptionsFor(row, "its baseline", {0, limit}));
    });
  }

  void CompareWithRival(Device& device, Row& row) const {
    if (!row.rival) return;
    const Row& rival = rows_[*row.rival];
    if (!rival.report.error.ok()) return;
    row.report.comparison = {rival.report.model, rival.report.precision,
                             TimeInTurns(device, rival.AsContender(), row.AsContender(),
                                         TurnOptionsFor(row, rival.report.model, kSameSpeed))};
  }

  void Keep(Row& row) const {
    if (options_.history == nullptr) return;
    const absl::Status status =
        Catch([&] { Record(*options_.history, row.report, options_.label, row.module); });
    if (status.ok()) return;
    const std::string text = "it is not in the history: " + std::string(status.message());
    row.report.warnings.push_back(text);
    if (options_.must_record) row.report.failure.Update(absl::AbortedError(text));
  }

  LoadOptions CancellableLoad() const {
    LoadOptions load = options_.load;
    load.cancelled = options_.call.cancelled;
    load.on_upload = [this](int64_t sent_bytes, int64_t total_bytes) {
      stop_if_cancelled_();
      if (options_.load.on_upload) options_.load.on_upload(sent_bytes, total_bytes);
    };
    return load;
  }

  TurnOptions TurnOptionsFor(const Row& row, const std::string& other, Interval thresholds) const {
    const std::string what =
        absl::StrFormat("%s: %s in turns with %s", row.report.device, row.report.model, other);
    return {.load = CancellableLoad(),
            .call = options_.call,
            .runs = options_.bench.runs,
            .rate_hz = options_.bench.rate_hz,
            .thresholds = thresholds,
            .on_round = [this, what](int round) {
              Progress(absl::StrFormat("%s, round %d", what, round));
            }};
  }

  void Progress(const std::string& text) const {
    if (options_.on_progress) options_.on_progress(text);
  }

  Server& fleet_;
  const SuiteOptions& options_;
  const WaitCheck stop_if_cancelled_;
  std::vector<Row> rows_;
};

}  // namespace

std::vector<BenchReport> RunSuite(Server& fleet, const std::vector<Match>& devices,
                                  std::vector<SuiteModel> models, const SuiteOptions& options) {
  Suite suite(fleet, options);
  suite.Prepare(devices, models);
  return suite.Run();
}

absl::Status Outcome(const std::vector<BenchReport>& rows, bool allow_offline) {
  std::vector<std::string> lines;
  absl::Status first;
  for (const BenchReport& row : rows) {
    const absl::Status& status = row.error.ok() ? row.failure : row.error;
    if (status.ok() || (row.offline && allow_offline)) continue;
    const std::string message =
        std::string(status.message()) + (row.offline ? ", or pass --allow-missing" : "");
    first.Update({status.code(), message});
    lines.push_back(absl::StrFormat("%s on %s: %s", row.model, row.device, message));
  }
  if (rows.size() == 1 || first.ok()) return first;
  return {first.code(), absl::StrFormat("%d of %d benchmarks failed:\n%s", lines.size(),
                                        rows.size(), absl::StrJoin(lines, "\n"))};
}

}  // namespace ferry
