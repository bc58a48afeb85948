// What a benchmark of one model on one device found. docs/benchmarking.md defines each field.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/bench/ratio.h"
#include "common/tensor.h"
#include "device_agents/runtime/device.h"
#include "device_agents/runtime/statistics.h"

namespace ferry {

// Of the outputs with the reference's.
enum class Agreement : uint8_t { kUnchecked, kAgrees, kDiffers };

// With another row of the same device.
struct Comparison {
  std::string model;
  std::string precision;
  Ratio ratio;
};

struct BaselineResult {
  enum class Verdict : uint8_t { kMissing, kSameModule, kPassed, kSlower };

  std::string label;
  double max_slowdown_percent = 0;
  Verdict verdict = Verdict::kMissing;
  // Of its record, unless it is missing.
  int64_t time_ms = 0;
  double median_ms = 0;
  std::string module_hash;
  // If the two were timed in turns.
  std::optional<Ratio> ratio;
};

struct BenchReport {
  std::string model;
  std::string device;
  std::string target;
  std::string precision;
  std::string agent_version;
  // As in BenchOptions.
  double rate_hz = 0;
  absl::Duration duration;
  bool offline = false;
  // Why there are no times. Unless it is OK, the fields below mean nothing.
  absl::Status error;
  // Why the row fails, though it has times.
  absl::Status failure;

  int threads = 0;
  std::map<std::string, Dims> shapes;
  std::string module_hash;
  std::string compiler_version;
  std::vector<double> samples_ms;
  std::vector<Conditions> conditions;
  double median_ms = 0;
  Interval ci95_ms;
  double min_ms = 0;
  double p90_ms = 0;
  double p99_ms = 0;
  double end_to_end_ms = 0;
  double queue_ms = 0;
  double upload_ms = 0;
  double load_ms = 0;
  double first_run_ms = 0;
  int64_t peak_memory_bytes = 0;
  int64_t uploaded_bytes = 0;
  Agreement check = Agreement::kUnchecked;
  std::optional<Comparison> comparison;
  std::optional<BaselineResult> baseline;
  std::vector<std::string> warnings;
};

}  // namespace ferry
