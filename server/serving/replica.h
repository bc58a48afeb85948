// A release on one device. Its thread loads it, runs what the queue gives it, and loads it again
// after any loss.

#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

#include "server/serving/release.h"
#include "server/serving/request_queue.h"

namespace ferry::serving {

// Safe to use from several threads.
class Replica {
 public:
  enum class State : uint8_t {
    kLoading,
    // Loaded, but its warm-up waits behind a benchmark.
    kHeld,
    kReady,
    // It tries again now and then.
    kUnable,
    // Its thread has nothing more to do.
    kEnded,
  };

  // The references must outlive it. It adds each run to `executions`.
  Replica(const Release& release, RequestQueue& queue, Fleet& fleet, Fleet::OnlineDevice device,
          std::atomic<int64_t>& executions);
  // Stops any run, and puts its requests back.
  ~Replica();

  // It ends once it has answered what it has taken.
  void Retire() { thread_.request_stop(); }

  const Fleet::OnlineDevice& device() const { return device_; }
  State state() const { return state_; }
  proto::ReplicaInfo Describe() const;

 private:
  void Live(const std::stop_token& stop);
  void WarmUp(ClientSession& session);
  // Returns when it is retired, and throws when the session is lost.
  void Serve(ClientSession& session, const std::stop_token& stop);
  void Run(ClientSession& session, const Batch& batch);
  void AnswerAll(const Batch& batch, const std::vector<int64_t>& rows, const RunResult& result,
                 absl::Duration started);
  void Recover(const ClientSession& session, const Batch& batch, const absl::Status& status);
  void Become(State state, std::string reason = "");

  const Release& release_;
  RequestQueue& queue_;
  Fleet& fleet_;
  const Fleet::OnlineDevice device_;
  std::atomic<int64_t>& executions_;
  std::atomic<int64_t> requests_ = 0;

  std::atomic<State> state_ = State::kLoading;
  mutable std::mutex mutex_;
  std::string reason_;

  std::atomic<bool> destroying_ = false;
  // Whether it alone has some requests. Only for thread_.
  bool owes_answers_ = false;
  std::jthread thread_;
};

}  // namespace ferry::serving
