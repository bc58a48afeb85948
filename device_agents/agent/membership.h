// An agent's place in a hub's fleet. It listens on no port: it keeps a control stream open to the
// hub, and dials a stream for each session that the hub asks for.

#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "device_agents/agent/agent.h"
#include "rpc/connection.h"

namespace ferry {

class Membership {
 public:
  struct Options {
    std::string address;
    std::string name;
    std::string key;
    // Called for each attempt, so that a new token or certificate needs no restart. May throw
    // Error.
    std::function<Credentials()> credentials;
    // Called on another thread if the hub refuses an agent that has never joined any, which then
    // stops trying. One that has joined tries for ever, as nobody may be there to start it again.
    std::function<void(const absl::Status&)> on_refusal;
    // As ConnectOptions'.
    std::string tls_name;
    // Shared by all the agent's memberships.
    std::shared_ptr<std::atomic<bool>> has_joined;
  };

  // Joins in the background, and leaves when the agent starts to drain. The agent must have stopped
  // before this is destroyed.
  Membership(Agent& agent, Options options);

  // It stays for as long as it is joined, but does not try again.
  void LetLapse() { thread_.request_stop(); }
  // After that, it may be destroyed at any time.
  bool has_ended() const { return has_ended_; }

 private:
  struct SessionThread {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void StayJoined(const std::stop_token& stop);
  // Returns only by throwing the reason why it has left, or could not join.
  void Attend(const std::function<void()>& on_joined);
  void StartSession(const std::shared_ptr<Connection>& hub, const proto::HubMessage::Dial& dial);

  Agent& agent_;
  const Options options_;
  const std::string instance_;
  // They outlive the control stream, so that a drain can finish them. Only for thread_.
  std::list<SessionThread> sessions_;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_;
};

}  // namespace ferry
