#include "server/store/stored_history.h"

#include <algorithm>
#include <cmath>

#include "common/status.h"
#include "rpc/protocol.h"
#include "server/store/modules.h"

namespace ferry {
namespace {

// So that a reply stays well under the limit on messages.
constexpr int kMaxRecords = 2000;
constexpr size_t kMaxReplyBytes = 16 << 20;

void Validate(const proto::BenchRecord& r, const Module* module) {
  if (r.id().empty() || r.model().empty() || r.device().empty()) {
    Fail("a record needs an id, a model and a device");
  }
  for (const std::string& text :
       {r.id(), r.user(), r.label(), r.model(), r.device(), r.shapes(), r.precision(),
        r.module_hash(), r.compiler_version(), r.agent_version()}) {
    if (text.size() > kMaxRecordFieldBytes || text.find('\0') != std::string::npos) {
      Fail("a record's label and names must be text of at most %d bytes", kMaxRecordFieldBytes);
    }
  }
  if (r.report_json().size() > kMaxReportBytes) {
    Fail("a record's report has %d bytes, but the limit is %d", r.report_json().size(),
         kMaxReportBytes);
  }
  if (!std::isfinite(r.median_ms() + r.ci95_low_ms() + r.ci95_high_ms())) {
    Fail("a record's times must be finite");
  }
  if (module != nullptr && ModuleHash(module->manifest) != r.module_hash()) {
    Fail("the module is not the one that its record names");
  }
}

// Of the records that share a label, and measured the same thing.
constexpr const char* kSameSeries =
    "label = $1 AND model = $2 AND device = $3 AND shapes = $4 AND threads = $5 AND precision = $6";

Parameters SeriesOf(const proto::BenchRecord& r) {
  return {r.label(), r.model(), r.device(), r.shapes(), int64_t{r.threads()}, r.precision()};
}

std::string HolderOf(const proto::BenchRecord& r) {
  std::string key;
  for (const std::string& part :
       {r.label(), r.model(), r.device(), r.shapes(), std::to_string(r.threads()), r.precision()}) {
    key += part + '\0';
  }
  return "baseline " + Sha256(key);
}

constexpr const char* kColumns =
    "label, model, device, shapes, threads, precision, id, time_ms, user_name, module_hash, "
    "compiler_version, agent_version, median_ms, ci95_low_ms, ci95_high_ms, module_kept, sequence";

proto::BenchRecord RecordOf(const Row& row) {
  proto::BenchRecord r;
  int column = 0;
  r.set_label(row.String(column++));
  r.set_model(row.String(column++));
  r.set_device(row.String(column++));
  r.set_shapes(row.String(column++));
  r.set_threads(static_cast<int32_t>(row.Integer(column++)));
  r.set_precision(row.String(column++));
  r.set_id(row.String(column++));
  r.set_time_ms(row.Integer(column++));
  r.set_user(row.String(column++));
  r.set_module_hash(row.String(column++));
  r.set_compiler_version(row.String(column++));
  r.set_agent_version(row.String(column++));
  r.set_median_ms(row.Real(column++));
  r.set_ci95_low_ms(row.Real(column++));
  r.set_ci95_high_ms(row.Real(column++));
  r.set_module_kept(row.Integer(column++) != 0);
  r.set_sequence(row.Integer(column++));
  r.set_report_json(row.String(column));
  return r;
}

}  // namespace

void StoredHistory::Add(const proto::BenchRecord& r, const Module* module) {
  Validate(r, module);
  database_.Transaction([&] {
    if (database_.Integer("SELECT COUNT(*) FROM benchmarks WHERE id = $1", {r.id()}) > 0) return;
    if (module != nullptr) {
      database_.Run(
          absl::StrFormat("UPDATE benchmarks SET module_kept = 0 WHERE module_kept = 1 AND %s",
                          kSameSeries),
          SeriesOf(r));
      HoldModule(database_, HolderOf(r), *module);
    }
    Parameters values = SeriesOf(r);
    values.insert(values.end(),
                  {r.id(), NowMilliseconds(), r.user(), r.module_hash(), r.compiler_version(),
                   r.agent_version(), r.median_ms(), r.ci95_low_ms(), r.ci95_high_ms(),
                   int64_t{module != nullptr}, Count() + 1, r.report_json()});
    database_.Run(
        absl::StrFormat("INSERT INTO benchmarks (%s, report_json) VALUES ($1, $2, $3, $4, "
                        "$5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)",
                        kColumns),
        values);
  });
}

std::vector<proto::BenchRecord> StoredHistory::Find(const proto::RecordQuery& query) {
  std::string sql = absl::StrFormat("SELECT %s, %s FROM benchmarks WHERE 1 = 1", kColumns,
                                    query.without_reports() ? "''" : "report_json");
  Parameters values;
  const auto require = [&](bool wanted, const char* test, const Parameters::value_type& value) {
    if (!wanted) return;
    values.push_back(value);
    absl::StrAppendFormat(&sql, " AND %s $%d", test, values.size());
  };
  require(query.has_label(), "label =", query.label());
  require(query.has_model(), "model =", query.model());
  require(query.has_device(), "device =", query.device());
  require(query.has_shapes(), "shapes =", query.shapes());
  require(query.has_threads(), "threads =", int64_t{query.threads()});
  require(query.has_precision(), "precision =", query.precision());
  require(query.has_before(), "sequence <", query.before());
  absl::StrAppendFormat(&sql, " ORDER BY sequence DESC LIMIT %d",
                        query.limit() > 0 ? std::min(query.limit(), kMaxRecords) : kMaxRecords);

  std::vector<proto::BenchRecord> records;
  size_t bytes = 0;
  database_.Run(sql, values, [&](const Row& row) {
    if (bytes < kMaxReplyBytes) bytes += records.emplace_back(RecordOf(row)).ByteSizeLong();
  });
  return records;
}

Module StoredHistory::Fetch(const std::string& module_hash) {
  return ReadModule(database_, module_hash);
}

std::vector<std::string> StoredHistory::Models() {
  std::vector<std::string> models;
  database_.Run("SELECT DISTINCT model FROM benchmarks ORDER BY model", {},
                [&](const Row& row) { models.push_back(row.String(0)); });
  return models;
}

int64_t StoredHistory::Count() { return database_.Integer("SELECT MAX(sequence) FROM benchmarks"); }

}  // namespace ferry
