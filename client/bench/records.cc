#include "client/bench/records.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/bench/entries.h"
#include "common/status.h"
#include "common/text.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

constexpr size_t kMaxLabelBytes = 1000;
constexpr size_t kPageRecords = 1000;
constexpr int kIdBytes = 16;

// The lack of a baseline is no fault of the module, or a label could never get its first.
bool CanBeBaseline(const BenchReport& report) {
  const bool is_first =
      report.baseline && report.baseline->verdict == BaselineResult::Verdict::kMissing;
  return report.failure.ok() || (is_first && report.check != Agreement::kDiffers);
}

}  // namespace

void CheckLabel(const std::string& label, const char* what) {
  if (label.size() <= kMaxLabelBytes && Printable(label) == label) return;
  Fail("%s must be UTF-8 text of at most %d bytes, with no control characters", what,
       kMaxLabelBytes);
}

std::string RecordedName(const std::string& model_path) {
  const std::string name = std::filesystem::path(model_path).filename();
  return name.empty() ? "unnamed" : Printable(name);
}

proto::RecordQuery QueryFor(const BenchReport& report) {
  std::vector<std::string> shapes;
  for (const auto& [name, dims] : report.shapes) shapes.push_back(Printable(name) + ToString(dims));
  proto::RecordQuery query;
  query.set_model(RecordedName(report.model));
  query.set_device(report.device);
  query.set_shapes(absl::StrJoin(shapes, " "));
  query.set_threads(report.threads);
  query.set_precision(Printable(report.precision));
  return query;
}

void Record(History& history, const BenchReport& report, const std::string& label,
            const Module& module) {
  const proto::RecordQuery thing = QueryFor(report);
  proto::BenchRecord record;
  record.set_id(RandomHex(kIdBytes));
  record.set_label(label);
  record.set_model(thing.model());
  record.set_device(thing.device());
  record.set_shapes(thing.shapes());
  record.set_threads(thing.threads());
  record.set_precision(thing.precision());
  record.set_module_hash(report.module_hash);
  record.set_compiler_version(report.compiler_version);
  record.set_agent_version(report.agent_version);
  record.set_median_ms(report.median_ms);
  record.set_ci95_low_ms(report.ci95_ms.low);
  record.set_ci95_high_ms(report.ci95_ms.high);
  record.set_report_json(StoredEntry(report, kMaxReportBytes));
  history.Add(record, !label.empty() && CanBeBaseline(report) ? &module : nullptr);
}

std::vector<proto::BenchRecord> FindRecords(History& history, proto::RecordQuery query,
                                            size_t limit) {
  std::vector<proto::BenchRecord> records;
  while (records.size() < limit) {
    query.set_limit(static_cast<int>(std::min(limit - records.size(), kPageRecords)));
    std::vector<proto::BenchRecord> page = history.Find(query);
    if (page.empty()) break;
    query.set_before(page.back().sequence());
    std::ranges::move(page, std::back_inserter(records));
  }
  return records;
}

std::optional<proto::BenchRecord> FindBaseline(History& history, proto::RecordQuery query) {
  query.set_without_reports(true);
  query.set_limit(kPageRecords);
  for (auto page = history.Find(query); !page.empty(); page = history.Find(query)) {
    const auto kept = std::ranges::find(page, true, &proto::BenchRecord::module_kept);
    if (kept != page.end()) return *kept;
    query.set_before(page.back().sequence());
  }
  return std::nullopt;
}

}  // namespace ferry
