// Benchmarks of several models on several devices, as `ferry bench` makes them.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/bench/gate.h"
#include "client/bench/prepare.h"
#include "client/bench/report.h"
#include "client/fleet.h"

namespace ferry {

struct SuiteModel {
  std::string path;
  absl::StatusOr<PreparedModel> prepared;
};

// Its functions may be empty, and are called from several threads at once.
struct SuiteOptions {
  std::vector<std::string> precisions = {"fp32"};
  // Each model sets its own title.
  LoadOptions load;
  CallOptions call;
  BenchOptions bench;
  bool check = true;
  // Whether each model, or a lone model's each precision, is timed in turns with the first. By
  // default it is unless there are over two models.
  std::optional<bool> compare;

  // With none, nothing is recorded, and there can be no baseline.
  History* history = nullptr;
  // A row that cannot be recorded fails, and does not merely warn.
  bool must_record = false;
  std::string label;
  std::optional<GateOptions> baseline;

  // May give a row's own copy of `bench` its functions.
  std::function<void(const BenchReport& row, BenchOptions& bench)> watch;
  std::function<void(const std::string& text)> on_progress;
  // Told of a row that has times, once it is recorded.
  std::function<void(const BenchReport& row)> on_done;
};

// A row for each model, device and precision, in that order. All the compiling and the references
// come first, so that they disturb no timing. Then agents work in parallel, each on one row at a
// time. Throws Error only if it is cancelled: any other failure costs one row.
std::vector<BenchReport> RunSuite(Server& fleet, const std::vector<Match>& devices,
                                  std::vector<SuiteModel> models, const SuiteOptions& options);

// One error for all the rows that have an error or a failure, with the code of the first.
absl::Status Outcome(const std::vector<BenchReport>& rows, bool allow_offline);

}  // namespace ferry
