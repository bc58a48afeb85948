#include "server/fleet.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/daemon.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

using absl::StatusCode;

// For an agent to dial back in. One whose link is dead has left by then.
constexpr absl::Duration kDialTimeout = absl::Seconds(13);
// How long a pick counts as work, which is about how long its client may be compiling.
constexpr absl::Duration kPickTime = absl::Seconds(10);
// How often the database learns that the agents are still there, in case the hub is killed.
constexpr int kSeenSeconds = 30;
constexpr size_t kMaxHelloBytes = 256 << 10;

void Validate(const proto::AgentHello& hello) {
  CheckProtocols(hello.offer().versions(), OwnVersions());
  if (hello.ByteSizeLong() > kMaxHelloBytes)
    Fail("a hello may have at most %d bytes", kMaxHelloBytes);
  if (!CanNameAgent(hello.name()) || hello.key().empty()) Fail("an agent needs a name and a key");
  for (const proto::DeviceInfo& device : hello.offer().devices()) {
    if (AgentOf(device.id()) == hello.name()) continue;
    Fail("the agent \"%s\" cannot offer the device \"%s\"", hello.name(), device.id());
  }
}

// A benchmark or a profile holds the whole machine.
int JobsOn(const std::string& device, const proto::JobList& jobs, bool of_users_only = false) {
  return static_cast<int>(std::ranges::count_if(jobs.jobs(), [&](const proto::Job& job) {
    if (of_users_only && job.user() == kServingUser) return false;
    return job.device() == device || job.kind() == "bench" || job.kind() == "profile";
  }));
}

}  // namespace

absl::Status NoSuchAgent(const std::string& name) {
  return absl::NotFoundError(
      absl::StrFormat("there is no agent \"%s\"; `ferry devices` lists them", name));
}

absl::Status HubShuttingDown() {
  return absl::UnavailableError("the hub is shutting down; try again when it is back");
}

Fleet::Fleet(Database& database)
    : stored_(database), saver_([this](const std::stop_token& stop) {
        for (int second = 1; Sleep(absl::Seconds(1), stop); ++second) {
          SaveLastSeen(/*of_all=*/second % kSeenSeconds == 0);
          if (second % kSeenSeconds == 0) Catch([&] { ClaimNamesAgain(); }).IgnoreError();
        }
      }) {}

Fleet::~Fleet() {
  saver_ = {};
  SaveLastSeen(/*of_all=*/true);
}

void Fleet::Join(const proto::AgentHello& hello, const std::shared_ptr<AgentLink>& link) {
  Validate(hello);
  const std::string& name = hello.name();
  const std::scoped_lock names_lock(names_mutex_);
  std::unique_lock lock(mutex_);
  if (const auto old = online_.find(name); old != online_.end() &&
                                           old->second.hello.key() == hello.key() &&
                                           old->second.hello.instance() != hello.instance()) {
    throw Error(StatusCode::kAlreadyExists,
                absl::StrFormat("an agent named \"%s\" is online already; give this one another "
                                "--name",
                                name));
  }
  lock.unlock();
  if (!stored_.Claim(hello)) {
    throw Error(StatusCode::kPermissionDenied,
                absl::StrFormat("the name \"%s\" belongs to another agent; give this one another "
                                "--name, or free the name with `ferry forget %s`",
                                name, name));
  }
  proto::HubMessage welcome;
  *welcome.mutable_welcome() = OwnVersions();
  lock.lock();
  link->Send(welcome);
  Member& member = online_[name];
  if (member.link) member.link->Close(absl::UnavailableError("the agent has joined again"));
  member = {.hello = hello, .link = link};
  ++changes_;
  lock.unlock();
  Log(absl::StrFormat("agent %s joined (TensorFerry %s)", name,
                      hello.offer().versions().release()));
}

Fleet::Member* Fleet::Find(const std::string& agent, const AgentLink& link) {
  const auto member = online_.find(agent);
  return member != online_.end() && member->second.link.get() == &link ? &member->second : nullptr;
}

void Fleet::Report(const std::string& agent, const AgentLink& link, proto::JobList jobs) {
  // An agent speaks only for itself.
  const auto own = [&](const proto::Job& job) {
    return AgentOf(job.device()) == agent && job.id().substr(0, job.id().rfind('-')) == agent;
  };
  if (!std::ranges::all_of(jobs.jobs(), own)) Fail("agent %s reports another's jobs", agent);
  const std::scoped_lock lock(mutex_);
  if (Member* member = Find(agent, link)) {
    member->jobs = std::move(jobs);
    member->reported_at = MonotonicTime();
    for (auto& [device, demand] : member->demand) {
      demand.load->others = JobsOn(device, member->jobs, /*of_users_only=*/true);
    }
  }
}

void Fleet::Leave(const std::string& agent, const AgentLink& link) {
  std::unique_lock lock(mutex_);
  if (Find(agent, link) == nullptr) return;
  online_.erase(agent);
  ++changes_;
  left_ms_[agent] = NowMilliseconds();
  lock.unlock();
  dials_changed_.notify_all();
  Log("agent " + agent + " left");
}

std::vector<const proto::AgentHello*> Fleet::Unlisted(const std::vector<proto::AgentInfo>& stored) {
  std::set<std::string> names;
  for (const proto::AgentInfo& agent : stored) names.insert(agent.name());
  std::vector<const proto::AgentHello*> unlisted;
  for (const auto& [name, member] : online_) {
    if (!names.contains(name)) unlisted.push_back(&member.hello);
  }
  return unlisted;
}

// Another hub may have been told to forget an agent that is online here.
void Fleet::ClaimNamesAgain() {
  const std::scoped_lock names_lock(names_mutex_);
  const auto stored = stored_.All();
  std::vector<proto::AgentHello> hellos;
  std::unique_lock lock(mutex_);
  for (const proto::AgentHello* hello : Unlisted(*stored)) hellos.push_back(*hello);
  lock.unlock();
  for (const proto::AgentHello& hello : hellos) stored_.Claim(hello);
}

void Fleet::SaveLastSeen(bool of_all) {
  std::unique_lock lock(mutex_);
  const std::map<std::string, int64_t> left = left_ms_;
  std::map<std::string, int64_t> seen = left;
  for (const auto& [name, member] : online_) {
    if (of_all) seen[name] = NowMilliseconds();
  }
  lock.unlock();
  if (!Catch([&] { stored_.MarkSeen(seen); }).ok()) return;
  lock.lock();
  std::erase_if(left_ms_, [&](const auto& entry) {
    return left.contains(entry.first) && left.at(entry.first) == entry.second;
  });
}

void Fleet::ListOnline(const Member& member, proto::ListDevicesReply& reply) {
  const proto::ListDevicesReply& offer = member.hello.offer();
  proto::AgentInfo& agent = *reply.add_agents();
  agent.set_name(member.hello.name());
  *agent.mutable_versions() = offer.versions();
  agent.set_online(true);
  for (const proto::DeviceInfo& device : offer.devices()) {
    (*reply.add_devices() = device).set_busy(JobsOn(device.id(), member.jobs) > 0);
  }
  for (const std::string& note : offer.notes()) reply.add_notes(agent.name() + "/" + note);
}

proto::ListDevicesReply Fleet::ListDevices(const proto::ListDevicesRequest& request) {
  proto::ListDevicesReply reply;
  *reply.mutable_versions() = OwnVersions();
  reply.set_hub(true);
  if (request.versions_only()) return reply;
  const auto matches = DeviceMatcher(request.only());
  const auto wanted = [&](const auto& devices) {
    return !request.has_only() || std::ranges::any_of(devices, std::cref(matches));
  };
  const auto stored = stored_.All();
  const std::scoped_lock lock(mutex_);
  for (const proto::AgentInfo& agent : *stored) {
    if (const auto member = online_.find(agent.name()); member != online_.end()) {
      if (wanted(member->second.hello.offer().devices())) ListOnline(member->second, reply);
    } else if (wanted(agent.last_devices())) {
      proto::AgentInfo& offline = *reply.add_agents() = agent;
      if (const auto left = left_ms_.find(agent.name()); left != left_ms_.end()) {
        offline.set_last_seen_ms(left->second);
      }
    }
  }
  for (const proto::AgentHello* hello : Unlisted(*stored)) {
    if (wanted(hello->offer().devices())) ListOnline(online_.at(hello->name()), reply);
  }
  if (request.has_pick()) reply.set_picked(Pick(reply, request.pick()));
  return reply;
}

std::vector<Fleet::OnlineDevice> Fleet::OnlineDevices() {
  std::vector<OnlineDevice> devices;
  const std::scoped_lock lock(mutex_);
  for (auto& [name, member] : online_) {
    for (const proto::DeviceInfo& device : member.hello.offer().devices()) {
      devices.push_back({device, member.demand[device.id()].load});
    }
  }
  return devices;
}

std::string Fleet::Pick(const proto::ListDevicesReply& list, const std::string& selector) {
  const auto selected = DeviceMatcher(selector);
  std::vector<std::string> matches;
  for (const proto::DeviceInfo& device : list.devices()) {
    if (selected(device)) matches.push_back(device.id());
  }
  if (matches.empty()) return "";
  const absl::Duration now = MonotonicTime();
  const auto load_of = [&](const std::string& id) {
    Member& member = online_.at(AgentOf(id));
    Demand& demand = member.demand[id];
    std::erase_if(demand.picks, [&](absl::Duration time) { return now - time > kPickTime; });
    return std::pair(JobsOn(id, member.jobs) + demand.picks.size(), demand.sessions.use_count());
  };
  std::string id = std::ranges::min(matches, {}, load_of);
  online_.at(AgentOf(id)).demand[id].picks.push_back(now);
  return id;
}

proto::JobList Fleet::ListJobs() {
  proto::JobList list;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, member] : online_) {
    const int64_t since_ns = absl::ToInt64Nanoseconds(MonotonicTime() - member.reported_at);
    for (const proto::Job& job : member.jobs.jobs()) {
      (*list.add_jobs() = job).set_age_ns(job.age_ns() + since_ns);
    }
  }
  return list;
}

void Fleet::CancelJob(const proto::Job& job, const std::string& user) {
  proto::HubMessage message;
  message.mutable_cancel()->set_job(job.id());
  message.mutable_cancel()->set_user(user);
  const std::scoped_lock lock(mutex_);
  const auto member = online_.find(AgentOf(job.device()));
  if (member != online_.end()) member->second.link->Send(std::move(message));
}

void Fleet::Forget(const std::string& agent) {
  const std::scoped_lock names_lock(names_mutex_);
  if (const std::scoped_lock lock(mutex_); online_.contains(agent)) {
    throw Error(StatusCode::kFailedPrecondition,
                absl::StrFormat("agent %s is online, and would take its name back; stop it, or "
                                "revoke its token, first",
                                agent));
  }
  if (!stored_.Forget(agent)) OrThrow(NoSuchAgent(agent));
}

void Fleet::ThrowAbsent(const std::string& device) {
  const proto::ListDevicesReply list = ListDevices({});
  const auto agent = std::ranges::find(list.agents(), AgentOf(device), &proto::AgentInfo::name);
  if (agent != list.agents().end() && !agent->online()) OrThrow(Offline(*agent));
  throw Error(StatusCode::kNotFound,
              absl::StrFormat("the hub has no device \"%s\"; `ferry devices` lists them", device));
}

Fleet::Route Fleet::Dial(const std::string& device, const std::string& user,
                         const WaitCheck& check) {
  const std::string agent = AgentOf(device);
  const std::string ticket = RandomHex(16);
  Route route;
  const absl::Cleanup withdraw = [&] {
    std::unique_lock lock(mutex_);
    // A stream that came too late is closed without the lock.
    const auto dial = dials_.extract(ticket);
    lock.unlock();
  };

  std::unique_lock lock(mutex_);
  const AgentLink* asked = nullptr;
  for (const absl::Duration end = MonotonicTime() + kDialTimeout; MonotonicTime() < end;) {
    const auto member = online_.find(agent);
    if (member == online_.end()) break;
    if (asked != member->second.link.get()) {
      const auto& offered = member->second.hello.offer().devices();
      const auto info = std::ranges::find(offered, device, &proto::DeviceInfo::id);
      if (info == offered.end()) break;
      Demand& demand = member->second.demand[device];
      if (!demand.picks.empty()) demand.picks.pop_front();
      route = {.device = *info, .count = demand.sessions};
      dials_[ticket].agent = agent;
      proto::HubMessage message;
      message.mutable_dial()->set_ticket(ticket);
      message.mutable_dial()->set_user(user);
      member->second.link->Send(std::move(message));
      asked = member->second.link.get();
    }
    if (std::unique_ptr<ClientStream>& stream = dials_[ticket].stream) {
      route.stream = std::move(stream);
      return route;
    }
    dials_changed_.wait_for(lock, absl::ToChronoMilliseconds(kCheckInterval));
    lock.unlock();
    check();
    lock.lock();
  }
  const bool ignored = asked != nullptr && online_.contains(agent);
  lock.unlock();
  if (!ignored) ThrowAbsent(device);
  throw Error(
      StatusCode::kUnavailable,
      absl::StrFormat("agent %s did not open a session within %s; check it, and its link to "
                      "the hub",
                      agent, absl::FormatDuration(kDialTimeout)));
}

bool Fleet::Attach(
    const std::string& ticket,
    const std::function<std::unique_ptr<ClientStream>(const std::string& agent)>& make) {
  const std::scoped_lock lock(mutex_);
  const auto dial = dials_.find(ticket);
  if (dial == dials_.end() || dial->second.stream) return false;
  dial->second.stream = make(dial->second.agent);
  dials_changed_.notify_all();
  return true;
}

}  // namespace ferry
