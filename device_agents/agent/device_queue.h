// Whose turn it is on an agent's devices.

#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>

#include "absl/time/time.h"
#include "rpc/protocol.h"

namespace ferry {

// First come, first served: a call starts once no earlier one wants a device that it wants. Safe to
// use from several threads.
class DeviceQueue {
 public:
  // A device's index, or nothing for the whole machine.
  using Claim = std::optional<int>;
  static constexpr Claim kWholeMachine = std::nullopt;

  // A place in the queue, from its making to its destruction.
  class Ticket {
   public:
    Ticket(DeviceQueue& queue, Claim claim);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // False if `timeout` passes before its turn comes.
    bool AwaitTurn(absl::Duration timeout, const WaitCheck& check);

   private:
    DeviceQueue& queue_;
    std::list<Claim>::iterator place_;
  };

  // Whether a call that wanted the device would have to wait.
  bool Busy(int device);

 private:
  std::mutex mutex_;
  std::condition_variable shortened_;
  std::list<Claim> claims_;
};

}  // namespace ferry
