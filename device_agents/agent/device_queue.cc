#include "device_agents/agent/device_queue.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

constexpr int kMostNamedAhead = 5;

bool Clash(DeviceQueue::Claim a, DeviceQueue::Claim b) { return !a || !b || a == b; }

bool SameJobsAhead(const proto::Queued& a, const proto::Queued& b) {
  return a.place() == b.place() &&
         std::ranges::equal(a.ahead(), b.ahead(), {}, &proto::Job::id, &proto::Job::id);
}

}  // namespace

DeviceQueue::Job::Job(DeviceQueue& queue, proto::Job about)
    : queue_(queue), about_(std::move(about)) {
  const std::scoped_lock lock(queue_.mutex_);
  about_.set_id(absl::StrFormat("%s-%d", queue_.agent_, ++queue_.jobs_made_));
  place_ = queue_.jobs_.insert(queue_.jobs_.end(), this);
}

DeviceQueue::Job::~Job() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.jobs_.erase(place_);
}

void DeviceQueue::Job::CheckNotCancelled() const {
  if (!cancelled_) return;
  throw Error(absl::StatusCode::kCancelled,
              absl::StrFormat("job %s was cancelled by %s", about_.id(), cancelled_by_));
}

DeviceQueue::Ticket::Ticket(Job& job, const char* kind, Claim claim)
    : queue_(job.queue_), job_(job), kind_(kind), claim_(claim), since_(MonotonicTime()) {
  const std::scoped_lock lock(queue_.mutex_);
  std::list<Ticket*>& tickets = queue_.tickets_;
  const auto user_of = [](const Ticket* ticket) -> std::string_view {
    return ticket->job_.about_.user();
  };
  const auto own_last = std::find_if(tickets.rbegin(), tickets.rend(), [&](const Ticket* other) {
    return Clash(claim, other->claim_) && user_of(other) == user_of(this);
  });
  std::set<std::string_view> had_a_turn;
  const auto second_turn = std::find_if(own_last.base(), tickets.end(), [&](const Ticket* other) {
    return Clash(claim, other->claim_) && !had_a_turn.insert(user_of(other)).second &&
           !other->running_;
  });
  place_ = tickets.insert(second_turn, this);
  ++queue_.version_;
}

DeviceQueue::Ticket::~Ticket() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.tickets_.erase(place_);
  ++queue_.version_;
  queue_.shortened_.notify_all();
}

proto::Queued DeviceQueue::Ticket::Place(int most_named) const {
  proto::Queued queued;
  if (running_) return queued;
  for (bool is_before = true; const Ticket* other : queue_.tickets_) {
    is_before = is_before && other != this;
    if (!Clash(claim_, other->claim_) || !(is_before || other->running_)) continue;
    if (queued.place() < most_named) *queued.add_ahead() = other->Describe();
    queued.set_place(queued.place() + 1);
  }
  return queued;
}

proto::Job DeviceQueue::Ticket::Describe() const {
  proto::Job job = job_.about_;
  job.set_kind(kind_);
  job.set_place(Place(0).place());
  job.set_age_ns(absl::ToInt64Nanoseconds(MonotonicTime() - since_));
  return job;
}

std::optional<absl::Duration> DeviceQueue::Ticket::AwaitTurn(
    absl::Duration timeout, const WaitCheck& check,
    const std::function<void(const proto::Queued&)>& on_move) {
  const absl::Duration start = since_;
  absl::Duration waited;
  absl::Duration next_look = kCheckInterval;
  proto::Queued told;
  const auto tell = [&](proto::Queued place) {
    if (SameJobsAhead(place, told)) return;
    told = std::move(place);
    told.set_job(job_.about_.id());
    on_move(told);
  };

  std::unique_lock lock(queue_.mutex_);
  while (Place(0).place() > 0) {
    if (waited >= timeout) return std::nullopt;
    queue_.shortened_.wait_for(lock,
                               absl::ToChronoNanoseconds(std::min(timeout, next_look) - waited));
    waited = MonotonicTime() - start;
    if (waited < next_look) continue;
    next_look = waited + kCheckInterval;
    proto::Queued place = Place(kMostNamedAhead);
    lock.unlock();
    check();
    if (place.place() > 0) tell(std::move(place));
    lock.lock();
  }
  running_ = true;
  since_ = MonotonicTime();
  ++queue_.version_;
  lock.unlock();
  tell({});
  return waited;
}

bool DeviceQueue::Busy(int device) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(tickets_, [&](const Ticket* t) { return Clash(t->claim_, device); });
}

proto::JobList DeviceQueue::Jobs() {
  const std::scoped_lock lock(mutex_);
  proto::JobList list;
  for (const Ticket* ticket : tickets_) *list.add_jobs() = ticket->Describe();
  return list;
}

void DeviceQueue::Cancel(const std::string& id, const std::string& user) {
  const std::scoped_lock lock(mutex_);
  for (Job* job : jobs_) {
    if (job->about_.id() != id || job->cancelled_) continue;
    job->cancelled_by_ = user;
    job->cancelled_ = true;
  }
}

}  // namespace ferry
