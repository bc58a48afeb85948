#include "server/serving/request_queue.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "server/serving/rows.h"

namespace ferry::serving {

RequestQueue::RequestQueue(const proto::ModelVersion& version)
    : name_(version.name()),
      max_requests_(version.max_queue()),
      max_rows_(version.max_batch()),
      max_delay_(absl::Nanoseconds(version.max_delay_ns())) {}

void RequestQueue::Push(std::shared_ptr<Request> request) {
  const std::scoped_lock lock(mutex_);
  OrThrow(closed_);
  if (std::ssize(waiting_) >= max_requests_ ||
      (!waiting_.empty() && bytes_ + request->bytes > kMaxBytes)) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("model %s is overloaded, with %d requests of %d bytes waiting; try "
                                "again later, or give it more devices or a larger --max-queue",
                                name_, waiting_.size(), bytes_));
  }
  bytes_ += request->bytes;
  waiting_.push_back(std::move(request));
  WakeFirstInLine();
}

void RequestQueue::PutBack(const Batch& batch) {
  std::unique_lock lock(mutex_);
  for (const auto& request : std::views::reverse(batch)) {
    bytes_ += request->bytes;
    waiting_.push_front(request);
  }
  WakeFirstInLine();
  const absl::Status closed = closed_;
  lock.unlock();
  if (!closed.ok()) Clear(closed);
}

RequestQueue::Taker* RequestQueue::FirstInLine() {
  const auto work = [](const Taker* taker) { return taker->load.serving + taker->load.others; };
  return takers_.empty() ? nullptr : std::ranges::min(takers_, {}, work);
}

void RequestQueue::WakeFirstInLine() {
  if (waiting_.empty()) return;
  if (Taker* first = FirstInLine()) first->wake.notify_one();
}

template <typename Predicate>
Batch RequestQueue::Extract(Predicate wanted) {
  Batch taken;
  std::erase_if(waiting_, [&](const std::shared_ptr<Request>& request) {
    if (!wanted(*request)) return false;
    bytes_ -= request->bytes;
    taken.push_back(request);
    return true;
  });
  return taken;
}

Batch RequestQueue::Gather(absl::Duration& due) {
  const absl::Duration now = MonotonicTime();
  const auto is_live = [&](const auto& request) {
    return !request->finished && request->deadline > now;
  };
  // The oldest group goes first if it is due, and a full one need not wait for it.
  std::vector<bool> grouped(waiting_.size());
  for (int64_t head = 0; head < std::ssize(waiting_); ++head) {
    if (grouped[head] || !is_live(waiting_[head])) continue;
    const Request& first = *waiting_[head];
    std::vector places = {head};
    int64_t rows = first.rows;
    bool full = rows == 0 || rows >= max_rows_;
    for (int64_t i = head + 1; !full && i < std::ssize(waiting_); ++i) {
      const auto& next = waiting_[i];
      if (!is_live(next) || next->rows >= max_rows_ || !CanJoin(first, *next)) continue;
      grouped[i] = true;
      rows += next->rows;
      if (rows <= max_rows_) places.push_back(i);
      full = rows >= max_rows_;
    }
    const absl::Duration end = first.arrival + max_delay_;
    const auto would_be_late = [&](int64_t i) { return waiting_[i]->deadline <= end; };
    // More could only be refused, or come too late.
    if (full || std::ssize(waiting_) >= max_requests_ || now >= end ||
        std::ranges::any_of(places, would_be_late)) {
      return Remove(places);
    }
    due = std::min(due, end);
  }
  return {};
}

Batch RequestQueue::Remove(const std::vector<int64_t>& places) {
  Batch batch;
  for (const auto place : places) {
    const auto request = waiting_.begin() + (place - std::ssize(batch));
    bytes_ -= batch.emplace_back(std::move(*request))->bytes;
    waiting_.erase(request);
  }
  return batch;
}

Batch RequestQueue::Take(const DeviceLoad& load, absl::Duration patience,
                         const std::stop_token& stop) {
  Taker self = {load};
  const std::stop_callback on_stop(stop, [&] {
    const std::scoped_lock lock(mutex_);
    self.wake.notify_one();
  });
  const absl::Duration end = MonotonicTime() + patience;
  Batch batch;
  std::unique_lock lock(mutex_);
  const auto place = takers_.insert(takers_.end(), &self);
  while (!stop.stop_requested() && MonotonicTime() < end) {
    absl::Duration due = end;
    if (FirstInLine() != &self) {
      WakeFirstInLine();
    } else if (batch = Gather(due); !batch.empty()) {
      break;
    }
    self.wake.wait_for(lock, absl::ToChronoNanoseconds(std::min(due, end) - MonotonicTime()));
  }
  takers_.erase(place);
  WakeFirstInLine();
  return batch;
}

void RequestQueue::Expire() {
  const absl::Duration now = MonotonicTime();
  std::unique_lock lock(mutex_);
  const Batch late = Extract([&](const Request& r) { return r.finished || r.deadline <= now; });
  std::vector<absl::Status> reasons;
  const Batch unwanted = Extract([&](const Request& r) {
    const absl::Status status = r.still_wanted();
    if (!status.ok()) reasons.push_back(status);
    return !status.ok();
  });
  // In case the order of the line has changed under a replica that waits for company.
  WakeFirstInLine();
  lock.unlock();
  for (size_t i = 0; i < unwanted.size(); ++i) unwanted[i]->Finish(reasons[i]);
  for (const auto& request : late) {
    request->Finish(absl::DeadlineExceededError(absl::StrFormat(
        "no replica of model %s was free within %s; try again, or allow more time", name_,
        absl::FormatDuration(
            absl::Trunc(request->deadline - request->arrival, absl::Microseconds(1))))));
  }
}

void RequestQueue::Clear(const absl::Status& why) {
  std::unique_lock lock(mutex_);
  const Batch all = Extract([](const Request&) { return true; });
  lock.unlock();
  for (const auto& request : all) request->Finish(why);
}

void RequestQueue::Close(const absl::Status& why) {
  std::unique_lock lock(mutex_);
  closed_ = why;
  lock.unlock();
  Clear(why);
}

int64_t RequestQueue::size() {
  const std::scoped_lock lock(mutex_);
  return std::ssize(waiting_);
}

}  // namespace ferry::serving
