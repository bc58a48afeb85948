// The requests that wait for one version of a model. Its replicas take them as they become free, so
// none builds up a queue of its own.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <mutex>
#include <stop_token>

#include "proto/model_service.pb.h"
#include "server/fleet.h"
#include "server/serving/request.h"

namespace ferry::serving {

// Safe to use from several threads.
class RequestQueue {
 public:
  // Of the inputs that wait. One request may always wait, whatever its size.
  static constexpr int64_t kMaxBytes = int64_t{1} << 30;

  explicit RequestQueue(const proto::ModelVersion& version);

  // Throws kResourceExhausted if it is full, or what it was closed with.
  void Push(std::shared_ptr<Request> request);
  // Ahead of the rest, even if it is full.
  void PutBack(const Batch& batch);

  // The next requests to run together. Of the replicas that are here, the one whose device has the
  // least to do gets them, and among equals the one that came first. Empty if there are none for
  // `patience`, or `stop` is requested.
  Batch Take(const DeviceLoad& load, absl::Duration patience, const std::stop_token& stop);

  // Each fails some requests: those past their deadline or no longer wanted; all that wait; all
  // from now on.
  void Expire();
  void Clear(const absl::Status& why);
  void Close(const absl::Status& why);

  int64_t size();

 private:
  struct Taker {
    const DeviceLoad& load;
    std::condition_variable wake;
  };

  // These need the mutex.
  Taker* FirstInLine();
  void WakeFirstInLine();
  // Empty if all should wait for company, and then brings `due` forward to when the first should
  // not.
  Batch Gather(absl::Duration& due);
  // The places are in order.
  Batch Remove(const std::vector<int64_t>& places);
  template <typename Predicate>
  Batch Extract(Predicate wanted);

  const std::string name_;
  const int64_t max_requests_;
  const int64_t max_rows_;
  const absl::Duration max_delay_;

  std::mutex mutex_;
  std::deque<std::shared_ptr<Request>> waiting_;
  int64_t bytes_ = 0;
  std::list<Taker*> takers_;
  absl::Status closed_;
};

}  // namespace ferry::serving
