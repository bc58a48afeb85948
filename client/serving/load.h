// Load on a served model, timed as its clients see it.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/arrays/feeds.h"
#include "rpc/connection.h"

namespace ferry {

struct LoadPlan {
  std::string model;
  Feeds feeds;
  // Callers, each of which asks again as soon as it has its answer.
  int concurrency = 1;
  // In all. With 0, they go on for `duration`.
  int64_t requests = 0;
  absl::Duration duration;
  // Called now and then, on the calling thread, with the count of answers. It may throw to stop.
  std::function<void(int64_t)> on_progress;
};

struct LoadResult {
  std::string version;
  absl::Duration elapsed;
  // Of each request that succeeded.
  std::vector<double> latency_ms, queue_ms, device_ms;
  // The sum, over those, of the requests in their batches.
  int64_t batch_mates = 0;
  std::map<std::string, int64_t> by_device;
  // The count of each message.
  std::map<std::string, int64_t> errors;

  int64_t failed() const;
  double per_second() const;
  double mean_batch() const;
};

// One untimed request goes first. Throws Error if that fails.
LoadResult ApplyLoad(Connection& hub, const LoadPlan& plan);

}  // namespace ferry
