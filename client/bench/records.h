// Benchmarks as the history keeps them. Functions here throw Error.

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "client/bench/report.h"
#include "rpc/history.h"

namespace ferry {

// Refuses one that is too long, or is not printable text. `what` is for the error: "--label".
void CheckLabel(const std::string& label, const char* what);

// The file's name without its folder, so that checkouts in different places match.
std::string RecordedName(const std::string& model_path);

// Matches the records of any label that measured the same thing.
proto::RecordQuery QueryFor(const BenchReport& report);

// `report` must have times. It becomes its label's baseline, and `module` is kept, only if there is
// a label and the report has no failure but a missing baseline.
void Record(History& history, const BenchReport& report, const std::string& label,
            const Module& module);

// The newest `limit` matches, however many replies they take.
std::vector<proto::BenchRecord> FindRecords(History& history, proto::RecordQuery query,
                                            size_t limit);

// The newest match that has kept its module.
std::optional<proto::BenchRecord> FindBaseline(History& history, proto::RecordQuery query);

}  // namespace ferry
