// What a benchmark of one model on one device found. docs/cli.md defines each field.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/tensor.h"
#include "device_agents/runtime/statistics.h"

namespace ferry {

struct BenchReport {
  std::string model;
  std::string device;
  std::string target;
  std::string precision;
  // Why there are no times. Unless it is OK, the fields below mean nothing.
  absl::Status error;

  int threads = 0;
  std::map<std::string, Dims> shapes;
  std::vector<double> samples_ms;
  double median_ms = 0;
  Interval ci95_ms;
  double min_ms = 0;
  double p90_ms = 0;
  double p99_ms = 0;
  double end_to_end_ms = 0;
  double load_ms = 0;
  double first_run_ms = 0;
  int64_t peak_memory_bytes = 0;
  int64_t uploaded_bytes = 0;
  std::vector<std::string> warnings;
};

}  // namespace ferry
