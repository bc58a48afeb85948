#include "client/bench/gate.h"

#include <algorithm>
#include <utility>

#include "client/bench/records.h"
#include "common/status.h"
#include "common/text.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

using Verdict = BaselineResult::Verdict;

// Medians from different days differ by less than this for no reason worth a warning.
constexpr double kNotableChange = 1.1;

std::string Slowdown(const Ratio& ratio, const std::string& label) {
  return absl::StrFormat("%.1f%% slower than baseline \"%s\" (99%%: %.1f%% to %.1f%%)",
                         100 * (ratio.value - 1), label, 100 * (ratio.ci99.low - 1),
                         100 * (ratio.ci99.high - 1));
}

// The module does not suit today's inputs or device, and never will.
bool CannotRun(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ||
         absl::IsUnimplemented(status);
}

}  // namespace

void Gate::Judge(BenchReport& report, const Timer& time_in_turns) {
  BaselineResult result = {options_.label, options_.max_slowdown_percent};
  const std::optional<Baseline>& baseline = Find(report);
  report.baseline = result;
  if (!baseline) {
    const proto::RecordQuery thing = QueryFor(report);
    return Missing(absl::StrFormat("there is no baseline \"%s\" for %s with inputs %s (%s, %s)",
                                   options_.label, thing.model(), thing.shapes(),
                                   FormatTarget(report.device, report.threads), report.precision),
                   report);
  }
  const proto::BenchRecord& record = baseline->record;
  result.verdict = Verdict::kSameModule;
  result.time_ms = record.time_ms();
  result.median_ms = record.median_ms();
  result.module_hash = record.module_hash();

  const double limit = 1 + (options_.max_slowdown_percent / 100);
  Ratio ratio;
  if (record.module_hash() != report.module_hash) {
    const absl::Status status =
        Catch([&] { ratio = time_in_turns(baseline->module, record.median_ms(), limit); });
    if (CannotRun(status)) {
      return Missing(absl::StrFormat("the module of baseline \"%s\" no longer runs (%s)",
                                     options_.label, status.message()),
                     report);
    }
    if (!status.ok()) report.baseline.reset();
    OrThrow(status);
    result.ratio = ratio;
    result.verdict = ratio.ci99.low > limit ? Verdict::kSlower : Verdict::kPassed;
  }
  report.baseline = result;

  if (result.verdict == Verdict::kSlower) {
    report.failure.Update(absl::FailedPreconditionError(
        absl::StrFormat("it is %s, timed in turns with it; --max-slowdown allows %g%%",
                        Slowdown(ratio, options_.label), options_.max_slowdown_percent)));
  } else if (ratio.value > limit) {
    report.warnings.push_back(absl::StrFormat("it may be %s, which is too unsure to fail it",
                                              Slowdown(ratio, options_.label)));
  } else if (report.ci95_ms.low > record.ci95_high_ms() * std::max(limit, kNotableChange)) {
    report.warnings.push_back(absl::StrFormat(
        "baseline \"%s\" took only %s at %s, but the module is not the cause; the device, its "
        "agent or the mode has changed",
        options_.label, FormatMilliseconds(record.median_ms()), FormatTime(record.time_ms())));
  }
}

const std::optional<Gate::Baseline>& Gate::Find(const BenchReport& report) {
  proto::RecordQuery query = QueryFor(report);
  query.set_label(options_.label);
  const std::string key = query.SerializeAsString();
  if (const auto known = found_.find(key); known != found_.end()) return known->second;
  std::optional<Baseline> baseline;
  if (const std::optional<proto::BenchRecord> record = FindBaseline(history_, query)) {
    absl::StatusOr<Module> module = Catch([&] { return history_.Fetch(record->module_hash()); });
    // Another command has just replaced it, which is no fault of this one's usage.
    if (absl::IsNotFound(module.status())) OrThrow(absl::AbortedError(module.status().message()));
    baseline = {*record, OrThrow(std::move(module))};
  }
  return found_[key] = std::move(baseline);
}

void Gate::Missing(const std::string& why, BenchReport& report) const {
  if (options_.allow_missing) return report.warnings.push_back(why);
  report.failure.Update(
      absl::FailedPreconditionError(why + "; record one with --label, or pass --allow-missing"));
}

}  // namespace ferry
