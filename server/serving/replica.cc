#include "server/serving/replica.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/variant.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/daemon.h"
#include "server/serving/rows.h"

namespace ferry::serving {
namespace {

// Between attempts to load, doubling from the first to the last.
constexpr absl::Duration kFirstBackOff = absl::Milliseconds(250);
constexpr absl::Duration kLastBackOff = absl::Seconds(60);
// How often an idle replica looks whether its session is still there.
constexpr absl::Duration kIdleCheck = absl::Seconds(1);
// A request that has cost this many workers or agents is taken to be the cause.
constexpr size_t kMaxCasualties = 2;

}  // namespace

Replica::Replica(const Release& release, RequestQueue& queue, Fleet& fleet,
                 Fleet::OnlineDevice device, std::atomic<int64_t>& executions)
    : release_(release),
      queue_(queue),
      fleet_(fleet),
      device_(std::move(device)),
      executions_(executions) {
  if (const auto variant = ChooseVariant(release.module.manifest, device_.info); !variant.ok()) {
    Become(State::kEnded, std::string(variant.status().message()));
  } else {
    thread_ = std::jthread([this](const std::stop_token& stop) { Live(stop); });
  }
}

Replica::~Replica() { destroying_ = true; }

void Replica::Become(State state, std::string reason) {
  const std::scoped_lock lock(mutex_);
  state_ = state;
  reason_ = std::move(reason);
}

proto::ReplicaInfo Replica::Describe() const {
  const std::scoped_lock lock(mutex_);
  proto::ReplicaInfo info;
  info.set_device(device_.info.id());
  info.set_state(state_ == State::kReady ? "ready" : state_ < State::kReady ? "loading" : "unable");
  info.set_reason(reason_);
  info.set_requests(requests_);
  return info;
}

void Replica::Live(const std::stop_token& stop) {
  const WaitCheck check =
      CheckFor([&] { return destroying_ || (stop.stop_requested() && !owes_answers_); });
  for (absl::Duration back_off = kFirstBackOff; !stop.stop_requested();) {
    const absl::Status status = Catch([&] {
      LoadedRelease loaded(release_, fleet_, device_.info.id(), check);
      WarmUp(loaded.session());
      Become(State::kReady);
      Serve(loaded.session(), stop);
    });
    if (state_ == State::kReady) {
      Become(State::kLoading, std::string(status.message()));
      back_off = kFirstBackOff;
    } else {
      Become(State::kUnable, std::string(status.message()));
      Sleep(std::exchange(back_off, std::min(2 * back_off, kLastBackOff)), stop);
    }
  }
  Become(State::kEnded);
}

void Replica::WarmUp(ClientSession& session) {
  if (!release_.sample) return;
  session.OnJobAhead([this](const proto::Job& job) {
    if (job.kind() == "bench") Become(State::kHeld, "it waits behind a benchmark");
  });
  const absl::Status status = Catch([&] { session.Run(*release_.sample, release_.limits); });
  // The model may well refuse values that were made up.
  if (!release_.sample_is_made_up || !absl::IsInvalidArgument(status) || !session.usable()) {
    OrThrow(status);
  }
}

void Replica::Serve(ClientSession& session, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const Batch batch = queue_.Take(*device_.load, kIdleCheck, stop);
    batch.empty() ? session.RequireOpen() : Run(session, batch);
  }
}

void Replica::Run(ClientSession& session, const Batch& batch) {
  // A user's job may take any time. It keeps its place behind that, as it may be the only replica.
  // But others may have the requests too, and the first answer counts.
  owes_answers_ = true;
  std::vector<int64_t> rows;
  for (const auto& request : batch) rows.push_back(request->rows);
  session.OnJobAhead([&](const proto::Job& job) {
    if (job.user() != kServingUser && std::exchange(owes_answers_, false)) queue_.PutBack(batch);
  });

  const absl::Duration started = MonotonicTime();
  ++device_.load->serving;
  const absl::Status status = Catch([&] {
    std::vector<std::span<const Tensor>> parts;
    for (const auto& request : batch) parts.emplace_back(request->inputs);
    const RunResult result =
        parts.size() == 1
            ? session.Run(parts[0], release_.limits)
            : session.Run(JoinRows(release_.signature.inputs(), parts), release_.limits);
    AnswerAll(batch, rows, result, started);
  });
  --device_.load->serving;
  if (std::exchange(owes_answers_, false) && !status.ok()) {
    // Their deadlines limit only the wait for a replica.
    for (const auto& request : batch) request->deadline += MonotonicTime() - started;
    Recover(session, batch, status);
  }
  if (!session.usable()) OrThrow(status);
}

void Replica::AnswerAll(const Batch& batch, const std::vector<int64_t>& rows,
                        const RunResult& result, absl::Duration started) {
  ++executions_;
  const int64_t total = std::reduce(rows.begin(), rows.end());
  int64_t first = 0;
  for (size_t i = 0; i < batch.size(); first += rows[i++]) {
    Answer answer = {.outputs = batch.size() == 1 ? result.outputs
                                                  : CutRows(result.outputs, first, rows[i], total),
                     .device = device_.info.id(),
                     .queue_time = started - batch[i]->arrival + result.queue_time,
                     .device_time = result.device_time,
                     .batch_requests = std::ssize(batch)};
    if (!batch[i]->finished) ++requests_;
    batch[i]->Finish(std::move(answer));
  }
}

void Replica::Recover(const ClientSession& session, const Batch& batch,
                      const absl::Status& status) {
  const bool unavailable = absl::IsUnavailable(status);
  // The agent is shutting down, or had lost the worker before the run began.
  if (destroying_ || (unavailable && session.was_refused())) return queue_.PutBack(batch);
  // Any of them may be the cause, so each is tried alone.
  if (batch.size() > 1) {
    for (const auto& request : batch) request->rows = 0;
    return queue_.PutBack(batch);
  }

  Request& request = *batch.front();
  const bool crashed = absl::IsAborted(status);
  if (session.usable() || !(unavailable || crashed)) return request.Finish(status);
  // An agent that is lost takes all its devices with it, and counts once.
  const std::string& id = device_.info.id();
  request.casualties.insert(
      crashed ? absl::StrFormat("%s worker on %s", request.casualties.empty() ? "a" : "another", id)
              : "agent " + AgentOf(id));
  if (request.casualties.size() < kMaxCasualties) return queue_.PutBack(batch);
  request.Finish(absl::AbortedError(
      absl::StrFormat("the request is not tried again, as running it has cost %s: %s",
                      absl::StrJoin(request.casualties, " and "), status.message())));
}

}  // namespace ferry::serving
