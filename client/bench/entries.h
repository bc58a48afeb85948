// The entries of `ferry bench --json` and `ferry history --json`, from which the other formats are
// made too.

#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "client/bench/report.h"
#include "proto/hub_service.pb.h"

namespace ferry {

nlohmann::ordered_json EntryOf(const BenchReport& report);

// The entry as text, with every nth sample and reading if all would take over `max_bytes`.
std::string StoredEntry(const BenchReport& report, size_t max_bytes);

// Anyone who may use a hub can store a report, so the values may be of any type. Every field is
// there, and what the report lacks comes from the record.
nlohmann::ordered_json EntryOf(const proto::BenchRecord& record);

}  // namespace ferry
