#include "client/bench/entries.h"

#include <algorithm>
#include <array>
#include <utility>

#include "client/json_text.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

// An entry's values lie four deep, and printing a much deeper one would overflow the stack.
constexpr int kMaxDepth = 8;

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json Message(const absl::Status& status) {
  return status.ok() ? Json() : Json(std::string(status.message()));
}

template <typename T>
std::vector<T> EveryNth(const std::vector<T>& all, size_t stride) {
  std::vector<T> some;
  for (size_t i = 0; i < all.size(); i += stride) some.push_back(all[i]);
  return some;
}

Json ConditionsJson(const Conditions& conditions) {
  return {{"samples", conditions.samples},
          {"elapsed_ms", absl::ToDoubleMilliseconds(conditions.elapsed)},
          {"temperature_c", OrNull(conditions.temperature_c)},
          {"clock_mhz", OrNull(conditions.clock_mhz)},
          {"other_load", OrNull(conditions.other_load)}};
}

Json SensorPercentile(const BenchReport& report, std::optional<double> Conditions::* sensor,
                      double percent) {
  std::vector<double> values;
  for (const Conditions& conditions : report.conditions) {
    if (const std::optional<double>& value = conditions.*sensor) values.push_back(*value);
  }
  return values.empty() ? Json() : Json(Percentile(values, percent));
}

void AddRatio(const std::optional<Ratio>& ratio, Json& json) {
  json["ratio"] = ratio ? Json(ratio->value) : Json();
  json["ci99"] = ratio ? Json::array({ratio->ci99.low, ratio->ci99.high}) : Json();
  json["rounds"] = ratio ? ratio->rounds : 0;
}

Json ComparisonJson(const Comparison& comparison) {
  Json json = {{"model", comparison.model},
               {"precision", comparison.precision},
               {"different", comparison.ratio.different()}};
  AddRatio(comparison.ratio, json);
  return json;
}

Json BaselineJson(const BaselineResult& baseline) {
  constexpr std::array kVerdicts = {"missing", "same module", "passed", "slower"};
  const bool found = baseline.verdict != BaselineResult::Verdict::kMissing;
  Json json = {{"label", baseline.label},
               {"max_slowdown", baseline.max_slowdown_percent},
               {"verdict", kVerdicts[static_cast<size_t>(baseline.verdict)]},
               {"time", found ? Json(FormatTime(baseline.time_ms)) : Json()},
               {"median_ms", found ? Json(baseline.median_ms) : Json()},
               {"module_hash", found ? Json(baseline.module_hash) : Json()}};
  AddRatio(baseline.ratio, json);
  return json;
}

Json ThinnedEntry(const BenchReport& report, size_t sample_stride, size_t reading_stride) {
  constexpr std::array kChecks = {"unchecked", "agrees", "differs"};
  const auto measured = [&](const Json& value) { return report.error.ok() ? value : Json(); };
  const bool paced = report.rate_hz > 0;
  const bool sustained = report.duration > absl::ZeroDuration();
  const char* unpaced = sustained ? "sustained" : "back to back";
  return {
      {"model", report.model},
      {"device", report.device},
      {"target", report.target},
      {"threads", measured(report.threads)},
      {"precision", report.precision},
      {"shapes", report.shapes},
      {"error", Message(report.error)},
      {"samples_ms", EveryNth(report.samples_ms, sample_stride)},
      {"end_to_end_ms", measured(report.end_to_end_ms)},
      {"median_ms", measured(report.median_ms)},
      {"ci95_ms", measured(Json::array({report.ci95_ms.low, report.ci95_ms.high}))},
      {"min_ms", measured(report.min_ms)},
      {"p90_ms", measured(report.p90_ms)},
      {"p99_ms", measured(report.p99_ms)},
      {"load_ms", measured(report.load_ms)},
      {"first_run_ms", measured(report.first_run_ms)},
      {"peak_memory_bytes", measured(report.peak_memory_bytes)},
      {"uploaded_bytes", measured(report.uploaded_bytes)},
      {"warnings", report.warnings},
      {"queue_ms", measured(report.queue_ms)},
      {"upload_ms", measured(report.upload_ms)},
      {"sample_count", report.samples_ms.size()},
      {"mode", paced ? "paced" : unpaced},
      {"rate_hz", paced ? Json(report.rate_hz) : Json()},
      {"duration_s", sustained ? Json(absl::ToDoubleSeconds(report.duration)) : Json()},
      {"check", kChecks[static_cast<size_t>(report.check)]},
      {"offline", report.offline},
      {"failure", Message(report.failure)},
      {"temperature_c", SensorPercentile(report, &Conditions::temperature_c, 100)},
      {"clock_mhz", SensorPercentile(report, &Conditions::clock_mhz, 50)},
      {"conditions", Array(EveryNth(report.conditions, reading_stride), ConditionsJson)},
      {"module_hash", measured(report.module_hash)},
      {"compiler_version", measured(report.compiler_version)},
      {"agent_version", report.agent_version},
      {"comparison", report.comparison ? ComparisonJson(*report.comparison) : Json()},
      {"baseline", report.baseline ? BaselineJson(*report.baseline) : Json()},
  };
}

// The stride that leaves at most `most` of `count`.
size_t Stride(size_t count, size_t most) { return std::max<size_t>((count + most - 1) / most, 1); }

}  // namespace

Json EntryOf(const BenchReport& report) { return ThinnedEntry(report, 1, 1); }

std::string StoredEntry(const BenchReport& report, size_t max_bytes) {
  // A sample takes at least four bytes, and a reading some twenty times as many.
  for (size_t most = std::max<size_t>(max_bytes / 4, 1);; most /= 2) {
    const Json entry =
        ThinnedEntry(report, Stride(report.samples_ms.size(), most),
                     Stride(report.conditions.size(), std::max<size_t>(most / 8, 1)));
    std::string text = entry.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
    if (text.size() <= max_bytes || most == 1) return text;
  }
}

Json EntryOf(const proto::BenchRecord& record) {
  Json entry = EntryOf(BenchReport{.error = absl::UnknownError("")});
  entry.update({{"model", record.model()},
                {"device", record.device()},
                {"threads", record.threads()},
                {"precision", record.precision()},
                {"error", Json()},
                {"median_ms", record.median_ms()},
                {"ci95_ms", Json::array({record.ci95_low_ms(), record.ci95_high_ms()})},
                {"module_hash", record.module_hash()},
                {"compiler_version", record.compiler_version()},
                {"agent_version", record.agent_version()}});
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth <= kMaxDepth; };
  const Json stored = Json::parse(record.report_json(), is_shallow, /*allow_exceptions=*/false);
  if (stored.is_object()) entry.update(stored);
  entry["label"] = record.label().empty() ? Json() : Json(record.label());
  entry["time"] = FormatTime(record.time_ms());
  entry["user"] = record.user();
  entry["module_kept"] = record.module_kept();
  return entry;
}

}  // namespace ferry
