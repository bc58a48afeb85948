// A release as this hub serves it: a queue, and a replica on each device that it selects.

#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/serving/replica.h"

namespace ferry::serving {

// Safe to use from several threads. Functions here throw Error.
class Deployment {
 public:
  // Times are sums over requests.
  struct Statistics {
    int64_t succeeded = 0;
    int64_t failed = 0;
    // Of those that succeeded, each counting as 1 unless it could be batched.
    int64_t rows = 0;
    int64_t executions = 0;
    int64_t last_ms = 0;
    absl::Duration success_time, failure_time, queue_time, device_time;
  };

  Deployment(Release release, Fleet& fleet);
  ~Deployment() { Stop(); }

  const Release& release() const { return release_; }
  // A release is warmed up before it is stored, which gives it its number.
  int64_t number() const { return number_; }
  void set_number(int64_t number) { number_ = number; }

  // Calls `done` once, on any thread, unless it throws. `inputs` have passed Signature::Bind().
  void Submit(std::vector<Tensor> inputs, absl::Duration timeout,
              std::function<absl::Status()> still_wanted, Request::Done done);
  void CountRefusal();

  // Starts and retires replicas, so that there is one for each of these that it selects.
  void Place(const std::vector<Fleet::OnlineDevice>& devices);
  // Call it often. Unless `agents_expected`, requests do not wait while no replica is on its way.
  void Tend(bool agents_expected);
  // Fails every request, from now on.
  void Stop();

  struct Census {
    int ready = 0;
    int loading = 0;
    int held = 0;
    // Retired, but still at work.
    int leaving = 0;

    // It has done what it can, short of waiting for a benchmark when it need not.
    bool settled() const { return loading == 0 && (held == 0 || ready > 0); }
  };
  Census Count() const;
  bool idle() const { return unanswered_ == 0; }
  // Why no request can be answered, for when none can.
  absl::Status WhyUnavailable() const;
  Statistics statistics() const;
  // But for `versions` and `trouble`.
  proto::ServedModel Describe();

 private:
  void Record(const absl::StatusOr<Answer>& answer, absl::Duration time, int64_t rows);

  const Release release_;
  const absl::Duration queue_timeout_;
  Fleet& fleet_;
  std::atomic<int64_t> number_;
  RequestQueue queue_;
  std::atomic<int64_t> unanswered_ = 0;
  std::atomic<int64_t> executions_ = 0;
  std::atomic<bool> hopeless_ = false;

  mutable std::mutex statistics_mutex_;
  Statistics statistics_;

  mutable std::mutex mutex_;
  bool stopped_ = false;
  std::list<Replica> replicas_;
  std::list<Replica> retired_;
};

}  // namespace ferry::serving
