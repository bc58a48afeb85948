// One request for inference, from its arrival to its answer.

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/tensor.h"

namespace ferry::serving {

struct Answer {
  // In the order of the manifest's outputs.
  std::vector<Tensor> outputs;
  std::string device;
  // In the hub's queue and the agent's, and on any device that was lost.
  absl::Duration queue_time;
  // Of its whole batch.
  absl::Duration device_time;
  // Of that batch.
  int64_t batch_requests = 1;
};

struct Request {
  using Done = std::function<void(absl::StatusOr<Answer>)>;

  // Only the first call counts, as two replicas may have it.
  void Finish(absl::StatusOr<Answer> answer) {
    if (!finished.exchange(true)) std::exchange(done, nullptr)(std::move(answer));
  }

  // In the order of the manifest's inputs.
  std::vector<Tensor> inputs;
  int64_t bytes = 0;
  // On the monotonic clock. It is not started after its deadline.
  absl::Duration arrival;
  absl::Duration deadline;
  // It must not block.
  Done done;
  std::atomic<bool> finished = false;
  // Asked now and then while it waits, even just after it has finished. An error ends it.
  std::function<absl::Status()> still_wanted;

  // These are for whoever holds it: the queue, or the replica that may put it back.
  // Of each input that has no default; 0 if it must run alone.
  int64_t rows = 0;
  // What was lost while it ran alone.
  std::set<std::string> casualties;
};

using Batch = std::vector<std::shared_ptr<Request>>;

}  // namespace ferry::serving
