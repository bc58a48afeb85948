// The agents of a hub: which are online, what they are doing, and how to reach them. Functions here
// throw Error.

#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "proto/hub_service.pb.h"
#include "rpc/stream.h"
#include "server/store/stored_agents.h"

namespace ferry {

// The hub's end of an agent's control stream. Safe to use from several threads, even once the
// stream has ended. Neither function blocks, or calls the fleet.
class AgentLink {
 public:
  virtual ~AgentLink() = default;

  virtual void Send(proto::HubMessage message) = 0;
  virtual void Close(const absl::Status& why) = 0;
};

// The errors of calls for an agent that is not known, and of those that come while it drains.
absl::Status NoSuchAgent(const std::string& name);
absl::Status HubShuttingDown();

// Whose jobs the replicas of served models are.
inline constexpr const char* kServingUser = "serving";

// What a device has to do, for those who must know at each request.
struct DeviceLoad {
  // This hub's runs of served models.
  std::atomic<int> serving = 0;
  // Users' jobs, as last reported.
  std::atomic<int> others = 0;
};

// Safe to use from several threads.
class Fleet {
 public:
  struct OnlineDevice {
    proto::DeviceInfo info;
    // A new one each time that its agent joins.
    std::shared_ptr<DeviceLoad> load;
  };
  // A session on an agent.
  struct Route {
    proto::DeviceInfo device;
    std::unique_ptr<ClientStream> stream;
    // Counts it among the device's sessions while this lives.
    std::shared_ptr<const void> count;
  };

  explicit Fleet(Database& database);
  ~Fleet();

  // What comes over control streams. Join() sends the welcome. The others ignore a link that has
  // been replaced.
  void Join(const proto::AgentHello& hello, const std::shared_ptr<AgentLink>& link);
  void Report(const std::string& agent, const AgentLink& link, proto::JobList jobs);
  void Leave(const std::string& agent, const AgentLink& link);

  proto::ListDevicesReply ListDevices(const proto::ListDevicesRequest& request);
  // Needs no database. `changes()` rises whenever this would differ.
  std::vector<OnlineDevice> OnlineDevices();
  int64_t changes() const { return changes_; }
  proto::JobList ListJobs();
  void CancelJob(const proto::Job& job, const std::string& user);
  void Forget(const std::string& agent);

  // Has the device's agent dial a session for `user`, and waits for it.
  Route Dial(const std::string& device, const std::string& user, const WaitCheck& check);
  // Gives a dial the stream that `make` returns for its agent. If none waits with that ticket, it
  // returns false and does not call `make`.
  bool Attach(const std::string& ticket,
              const std::function<std::unique_ptr<ClientStream>(const std::string& agent)>& make);

 private:
  // The work that the hub has sent a device's way.
  struct Demand {
    // When it was picked for clients that have yet to dial it.
    std::deque<absl::Duration> picks;
    // Each session holds a copy.
    std::shared_ptr<const void> sessions = std::make_shared<char>();
    std::shared_ptr<DeviceLoad> load = std::make_shared<DeviceLoad>();
  };
  struct Member {
    proto::AgentHello hello;
    std::shared_ptr<AgentLink> link;
    proto::JobList jobs;
    absl::Duration reported_at;
    std::map<std::string, Demand> demand;
  };
  struct PendingDial {
    std::string agent;
    std::unique_ptr<ClientStream> stream;
  };

  // These need the mutex.
  Member* Find(const std::string& agent, const AgentLink& link);
  static void ListOnline(const Member& member, proto::ListDevicesReply& reply);
  std::string Pick(const proto::ListDevicesReply& list, const std::string& selector);
  // Those that are online, but not among `stored`.
  std::vector<const proto::AgentHello*> Unlisted(const std::vector<proto::AgentInfo>& stored);

  void ClaimNamesAgain();
  [[noreturn]] void ThrowAbsent(const std::string& device);
  void SaveLastSeen(bool of_all);

  StoredAgents stored_;
  // Taken before mutex_, by whatever changes who owns a name.
  std::mutex names_mutex_;
  std::mutex mutex_;
  std::condition_variable dials_changed_;
  std::map<std::string, Member> online_;
  std::atomic<int64_t> changes_ = 0;
  // When agents left, until the database has it.
  std::map<std::string, int64_t> left_ms_;
  std::map<std::string, PendingDial> dials_;
  std::jthread saver_;
};

}  // namespace ferry
