// Holds benchmarks to the baselines of a label.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "client/bench/report.h"
#include "rpc/history.h"

namespace ferry {

struct GateOptions {
  std::string label;
  double max_slowdown_percent = 2;
  bool allow_missing = false;
};

// For one thread. It holds on to each baseline that it has looked up, or to its absence, so that
// what the same command records afterwards never takes its place.
class Gate {
 public:
  // Gives the report's time over that of `baseline`, which once took `typical_ms`. `limit` is the
  // ratio that matters.
  using Timer = std::function<Ratio(const Module& baseline, double typical_ms, double limit)>;

  Gate(History& history, GateOptions options) : history_(history), options_(std::move(options)) {}

  // Sets the report's `baseline`, and may add a failure or a warning. Throws Error if the history
  // or the device fails.
  void Judge(BenchReport& report, const Timer& time_in_turns);

 private:
  struct Baseline {
    proto::BenchRecord record;
    Module module;
  };

  const std::optional<Baseline>& Find(const BenchReport& report);
  void Missing(const std::string& why, BenchReport& report) const;

  History& history_;
  GateOptions options_;
  std::map<std::string, std::optional<Baseline>> found_;
};

}  // namespace ferry
