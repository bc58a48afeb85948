// Whose turn it is on an agent's devices.

#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "rpc/protocol.h"

namespace ferry {

// A call starts once none that runs, or stands before it, wants a device that it wants. Users take
// turns: a new call goes behind its user's last, and then behind one call of each other user. Safe
// to use from several threads.
class DeviceQueue {
 public:
  // A device's index, or nothing for the whole machine.
  using Claim = std::optional<int>;
  static constexpr Claim kWholeMachine = std::nullopt;

  // A session, from its load until it ends.
  class Job {
   public:
    // `about` has the device, the user and the model.
    Job(DeviceQueue& queue, proto::Job about);
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job();

    // Throws Error if somebody has cancelled it.
    void CheckNotCancelled() const;

   private:
    friend class DeviceQueue;
    DeviceQueue& queue_;
    proto::Job about_;
    std::list<Job*>::iterator place_;
    std::string cancelled_by_;
    std::atomic<bool> cancelled_ = false;
  };

  // A call's place in the queue, from its making to its destruction.
  class Ticket {
   public:
    // `kind` is as proto::Job's.
    Ticket(Job& job, const char* kind, Claim claim);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // How long it waited, or nothing if `timeout` passes before its turn comes. If it waits for
    // more than a moment, `on_move` is told its place, each change to those ahead, and its turn.
    std::optional<absl::Duration> AwaitTurn(
        absl::Duration timeout, const WaitCheck& check,
        const std::function<void(const proto::Queued&)>& on_move);

   private:
    friend class DeviceQueue;
    // These need the mutex.
    proto::Queued Place(int most_named) const;
    proto::Job Describe() const;

    DeviceQueue& queue_;
    const Job& job_;
    const char* const kind_;
    const Claim claim_;
    bool running_ = false;
    absl::Duration since_;
    std::list<Ticket*>::iterator place_;
  };

  explicit DeviceQueue(std::string agent) : agent_(std::move(agent)) {}

  // Whether a call that wanted the device would have to wait.
  bool Busy(int device);
  // Those that have a ticket.
  proto::JobList Jobs();
  // Differs after any change to those.
  uint64_t version() const { return version_; }
  // Does nothing if there is no such job.
  void Cancel(const std::string& id, const std::string& user);

 private:
  const std::string agent_;
  std::atomic<uint64_t> version_ = 0;
  std::mutex mutex_;
  std::condition_variable shortened_;
  int64_t jobs_made_ = 0;
  std::list<Job*> jobs_;
  std::list<Ticket*> tickets_;
};

}  // namespace ferry
