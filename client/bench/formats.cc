#include "client/bench/formats.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/bench/cells.h"
#include "client/bench/entries.h"
#include "client/json_text.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry {
namespace {

using Cell = std::function<std::string(const Json& entry)>;
using Columns = std::vector<std::pair<std::string, Cell>>;

// `path` is as "ci95_ms/0". Null if the entry has nothing there.
const Json& At(const Json& entry, const std::string& path) {
  static const Json kNull;
  const Json::json_pointer pointer("/" + path);
  return entry.contains(pointer) ? entry.at(pointer) : kNull;
}

std::string Plain(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_null() ? "" : value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Cell Text(const std::string& path) {
  return [path](const Json& entry) { return Plain(At(entry, path)); };
}

Cell Number(const std::string& path, const std::function<std::string(double)>& format) {
  return [path, format](const Json& entry) {
    const Json& value = At(entry, path);
    return value.is_number() ? format(value.get<double>()) : "";
  };
}

Cell Time(const std::string& path) { return Number(path, FormatMilliseconds); }

// Empty for what a device in this process never does.
Cell Wait(const std::string& path) {
  return Number(path, [](double ms) { return ms > 0 ? FormatMilliseconds(ms) : ""; });
}

Cell Size(const std::string& path) {
  return Number(path, [](double bytes) {
    return FormatBytes(static_cast<uint64_t>(std::clamp(bytes, 0.0, 1e18)));
  });
}

Cell Rounded(const std::string& path, int decimals, const std::string& unit = "") {
  return Number(path,
                [=](double value) { return absl::StrFormat("%.*f%s", decimals, value, unit); });
}

// A GPU has none.
std::string Threads(const Json& entry) {
  return At(entry, "threads") == 0 ? "" : Text("threads")(entry);
}

std::string Shapes(const Json& entry) {
  std::vector<std::string> shapes;
  for (const auto& [name, dims] : At(entry, "shapes").items()) shapes.push_back(name + Plain(dims));
  return absl::StrJoin(shapes, " ");
}

std::string Warnings(const Json& entry) {
  std::vector<std::string> warnings;
  for (const Json& warning : At(entry, "warnings")) warnings.push_back(Plain(warning));
  return absl::StrJoin(warnings, ". ");
}

std::string Mode(const Json& entry) {
  const auto brief = [](double value) { return absl::StrFormat("%g", value); };
  const std::string rate = Number("rate_hz", brief)(entry);
  const std::string duration = Number("duration_s", brief)(entry);
  return Text("mode")(entry) + (rate.empty() ? "" : " at " + rate + " Hz") +
         (duration.empty() ? "" : " for " + duration + " s");
}

std::string Interval95(const Json& entry) {
  const std::string low = Time("ci95_ms/0")(entry);
  return low.empty() ? "" : low + " to " + Time("ci95_ms/1")(entry);
}

std::string RatioText(const Json& of) {
  return absl::StrFormat("%s (99%%: %s to %s)", Rounded("ratio", 3, "x")(of),
                         Rounded("ci99/0", 3)(of), Rounded("ci99/1", 3)(of));
}

std::string ComparisonText(const Json& entry) {
  const Json& comparison = At(entry, "comparison");
  if (!comparison.is_object()) return "";
  const char* difference = At(comparison, "ratio") > 1 ? "slower than" : "faster than";
  const char* rival = At(comparison, "precision") == At(entry, "precision") ? "model" : "precision";
  return absl::StrFormat(
      "%s: %s %s", RatioText(comparison),
      At(comparison, "different") == true ? difference : "not surely different from",
      Text(rival)(comparison));
}

std::string BaselineText(const Json& entry) {
  const Json& baseline = At(entry, "baseline");
  const std::string verdict = Text("verdict")(baseline);
  return At(baseline, "ratio").is_null() ? verdict : RatioText(baseline) + ": " + verdict;
}

std::string Problem(const Json& entry) {
  return At(entry, "error").is_null() ? Text("failure")(entry) : Text("error")(entry);
}

std::string Status(const Json& entry) {
  if (At(entry, "offline") == true) return "offline";
  if (!Problem(entry).empty()) return "FAILED";
  return At(entry, "warnings").empty() ? "" : Count(std::ssize(At(entry, "warnings")), "warning");
}

Table Fill(const Columns& columns, const Json& entries) {
  Table table(1);
  for (const auto& [heading, cell] : columns) table[0].push_back(heading);
  for (const Json& entry : entries) {
    table.emplace_back();
    for (const auto& [heading, cell] : columns) table.back().push_back(cell(entry));
  }
  return table;
}

// With none that is empty throughout.
Table ForPeople(const Json& entries, bool with_notes) {
  Columns columns = {
      {"time", Text("time")},
      {"label", Text("label")},
      {"model", Text("model")},
      {"device", Text("device")},
      {"threads", Threads},
      {"precision", Text("precision")},
      {"mode", Mode},
      {"median", Time("median_ms")},
      {"95% interval", Interval95},
      {"queue", Wait("queue_ms")},
      {"upload", Wait("upload_ms")},
      {"load", Time("load_ms")},
      {"first run", Time("first_run_ms")},
      {"temperature", Rounded("temperature_c", 0, " C")},
      {"clock", Rounded("clock_mhz", 0, " MHz")},
      {"check", Text("check")},
      {"in turns", ComparisonText},
      {"baseline", BaselineText},
      {"status", Status},
  };
  // A terminal has these on standard error.
  if (with_notes) columns.insert(columns.end(), {{"problem", Problem}, {"warnings", Warnings}});
  std::erase_if(columns, [&](const auto& column) {
    return std::ranges::all_of(entries,
                               [&](const Json& entry) { return column.second(entry).empty(); });
  });
  return Fill(columns, entries);
}

// Scripts may count on the order, so new columns go last.
Table ForPrograms(const Json& entries, bool is_history) {
  constexpr const char* kPaths =
      "model device target threads precision shapes mode rate_hz duration_s check sample_count "
      "median_ms ci95_ms/0 ci95_ms/1 min_ms p90_ms p99_ms end_to_end_ms queue_ms upload_ms load_ms "
      "first_run_ms peak_memory_bytes uploaded_bytes temperature_c clock_mhz module_hash "
      "compiler_version agent_version comparison/model comparison/precision comparison/ratio "
      "comparison/ci99/0 comparison/ci99/1 comparison/different baseline/label baseline/verdict "
      "baseline/ratio baseline/ci99/0 baseline/ci99/1 offline error failure warnings";
  Columns columns;
  if (is_history)
    columns = {{"time", Text("time")}, {"label", Text("label")}, {"user", Text("user")}};
  for (const std::string& path : std::vector<std::string>(absl::StrSplit(kPaths, ' '))) {
    Cell cell = Text(path);
    if (path == "shapes") cell = Shapes;
    if (path == "warnings") cell = Warnings;
    columns.emplace_back(absl::StrReplaceAll(path, {{"_ms/0", "_low_ms"},
                                                    {"_ms/1", "_high_ms"},
                                                    {"/0", "_low"},
                                                    {"/1", "_high"},
                                                    {"/", "_"}}),
                         cell);
  }
  return Fill(columns, entries);
}

std::string Block(const BenchReport& report) {
  if (!report.error.ok() && !report.offline) return "";
  const std::string title = Printable(report.model + " on " + report.device);
  if (report.offline) return title + ": offline\n";
  const Json entry = EntryOf(report);
  const auto ms = FormatMilliseconds;
  Table table = {
      {"inputs", Shapes(entry)},
      {"median", absl::StrFormat("%s (95%%: %s; %s, %s)", ms(report.median_ms), Interval95(entry),
                                 Count(std::ssize(report.samples_ms), "sample"), Mode(entry))},
      {"min, p90, p99",
       absl::StrFormat("%s, %s, %s", ms(report.min_ms), ms(report.p90_ms), ms(report.p99_ms))},
      {"end to end", ms(report.end_to_end_ms)},
      {"first run", ms(report.first_run_ms)},
      {"load", ms(report.load_ms)},
      {"uploaded",
       Size("uploaded_bytes")(entry) + (report.upload_ms > 0 ? " in " + ms(report.upload_ms) : "")},
      {"queue", Wait("queue_ms")(entry)},
      {"peak memory", Size("peak_memory_bytes")(entry)},
      {"temperature", Rounded("temperature_c", 0, " C at most")(entry)},
      {"clock", Rounded("clock_mhz", 0, " MHz")(entry)},
      {"check", Text("check")(entry)},
      {"baseline", BaselineText(entry)},
  };
  std::erase_if(table, [](const auto& line) { return line[1].empty(); });
  return absl::StrFormat("%s (%s, %s)\n%s", title,
                         Printable(FormatTarget(report.target, report.threads)),
                         Printable(report.precision), FormatTable(table, "  "));
}

std::string FormatEntries(Json entries, Format format, bool is_history) {
  if (format == Format::kJson) return Dump({{"results", std::move(entries)}});
  if (format == Format::kCsv) return CsvTable(ForPrograms(entries, is_history));
  if (entries.empty()) return "";
  return format == Format::kMarkdown ? MarkdownTable(ForPeople(entries, /*with_notes=*/true))
                                     : FormatTable(ForPeople(entries, /*with_notes=*/false));
}

}  // namespace

Format ParseFormat(const std::string& name) {
  if (name == "table") return Format::kTable;
  if (name == "json") return Format::kJson;
  if (name == "csv") return Format::kCsv;
  if (name == "markdown") return Format::kMarkdown;
  Fail("there is no format \"%s\"; use table, json, csv or markdown", name);
}

std::string FormatReports(const std::vector<BenchReport>& reports, Format format) {
  if (format == Format::kTable && reports.size() == 1) return Block(reports[0]);
  return FormatEntries(Array(reports, [](const BenchReport& each) { return EntryOf(each); }),
                       format,
                       /*is_history=*/false);
}

std::string FormatRecords(const std::vector<proto::BenchRecord>& records, Format format) {
  const auto entry_of = [&](const proto::BenchRecord& record) {
    Json entry = EntryOf(record);
    // A long history's samples would fill the memory for nothing.
    if (format != Format::kJson) entry["samples_ms"] = entry["conditions"] = Json();
    return entry;
  };
  return FormatEntries(Array(records, entry_of), format, /*is_history=*/true);
}

}  // namespace ferry
