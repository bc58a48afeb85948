// Benchmarks as text, for people and for programs.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/bench/report.h"
#include "proto/hub_service.pb.h"

namespace ferry {

enum class Format : uint8_t { kTable, kJson, kCsv, kMarkdown };

// Throws Error unless it is "table", "json", "csv" or "markdown".
Format ParseFormat(const std::string& name);

// The text is printable. As a table, a lone report is a block of lines, or nothing if it has no
// times.
std::string FormatReports(const std::vector<BenchReport>& reports, Format format);
std::string FormatRecords(const std::vector<proto::BenchRecord>& records, Format format);

}  // namespace ferry
