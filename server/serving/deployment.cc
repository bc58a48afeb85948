#include "server/serving/deployment.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "server/serving/rows.h"

namespace ferry::serving {

Deployment::Deployment(Release release, Fleet& fleet)
    : release_(std::move(release)),
      queue_timeout_(ToCallOptions(release_.version.limits()).queue_timeout),
      fleet_(fleet),
      number_(release_.version.version()),
      queue_(release_.version) {}

void Deployment::Submit(std::vector<Tensor> inputs, absl::Duration timeout,
                        std::function<absl::Status()> still_wanted, Request::Done done) {
  if (hopeless_ && Count().ready == 0) OrThrow(WhyUnavailable());
  auto request = std::make_shared<Request>();
  request->inputs = std::move(inputs);
  for (const Tensor& input : request->inputs) request->bytes += std::ssize(input.bytes());
  if (release_.batches()) request->rows = RowsOf(release_.signature.inputs(), request->inputs);
  request->still_wanted = std::move(still_wanted);
  request->arrival = MonotonicTime();
  request->deadline = request->arrival + std::min(timeout, queue_timeout_);
  request->done = [this, arrival = request->arrival, rows = request->rows,
                   done = std::move(done)](absl::StatusOr<Answer> answer) {
    Record(answer, MonotonicTime() - arrival, rows);
    done(std::move(answer));
    --unanswered_;
  };
  ++unanswered_;
  const absl::Status status = Catch([&] { queue_.Push(std::move(request)); });
  if (!status.ok()) --unanswered_;
  OrThrow(status);
}

void Deployment::CountRefusal() { Record(absl::UnknownError(""), absl::ZeroDuration(), 0); }

void Deployment::Record(const absl::StatusOr<Answer>& answer, absl::Duration time, int64_t rows) {
  const std::scoped_lock lock(statistics_mutex_);
  Statistics& sums = statistics_;
  sums.last_ms = NowMilliseconds();
  ++(answer.ok() ? sums.succeeded : sums.failed);
  (answer.ok() ? sums.success_time : sums.failure_time) += time;
  if (!answer.ok()) return;
  sums.rows += std::max<int64_t>(rows, 1);
  sums.queue_time += answer->queue_time;
  sums.device_time += answer->device_time;
}

Deployment::Statistics Deployment::statistics() const {
  const std::scoped_lock lock(statistics_mutex_);
  Statistics copy = statistics_;
  copy.executions = executions_;
  return copy;
}

void Deployment::Place(const std::vector<Fleet::OnlineDevice>& devices) {
  std::set<const DeviceLoad*> vacant;
  for (const Fleet::OnlineDevice& device : devices) vacant.insert(device.load.get());
  const std::scoped_lock lock(mutex_);
  for (auto next = replicas_.begin(); next != replicas_.end();) {
    const auto replica = next++;
    if (vacant.erase(replica->device().load.get()) > 0) continue;
    replica->Retire();
    retired_.splice(retired_.end(), replicas_, replica);
  }
  for (const Fleet::OnlineDevice& device : devices) {
    if (stopped_ || !vacant.contains(device.load.get()) || !release_.Selects(device.info)) continue;
    replicas_.emplace_back(release_, queue_, fleet_, device, executions_);
  }
}

void Deployment::Tend(bool agents_expected) {
  std::unique_lock lock(mutex_);
  retired_.remove_if([](const Replica& r) { return r.state() == Replica::State::kEnded; });
  lock.unlock();
  const Census census = Count();
  hopeless_ = !agents_expected && census.ready + census.loading + census.held == 0;
  hopeless_ ? queue_.Clear(WhyUnavailable()) : queue_.Expire();
}

void Deployment::Stop() {
  queue_.Close(HubShuttingDown());
  std::list<Replica> all;
  const std::scoped_lock lock(mutex_);
  stopped_ = true;
  all.splice(all.end(), replicas_);
  all.splice(all.end(), retired_);
  for (Replica& replica : all) replica.Retire();
}

Deployment::Census Deployment::Count() const {
  const std::scoped_lock lock(mutex_);
  const auto count = [&](Replica::State state) {
    return static_cast<int>(std::ranges::count(replicas_, state, &Replica::state));
  };
  return {.ready = count(Replica::State::kReady),
          .loading = count(Replica::State::kLoading),
          .held = count(Replica::State::kHeld),
          .leaving = static_cast<int>(retired_.size())};
}

absl::Status Deployment::WhyUnavailable() const {
  const std::scoped_lock lock(mutex_);
  const std::string why = replicas_.empty() ? "no device that it selects is online and undrained"
                                            : replicas_.front().Describe().reason();
  return absl::UnavailableError(absl::StrFormat("model %s has no replica that is ready%s%s",
                                                release_.version.name(), why.empty() ? "" : ": ",
                                                why));
}

proto::ServedModel Deployment::Describe() {
  proto::ServedModel model;
  *model.mutable_version() = release_.version;
  model.mutable_version()->set_version(number_);
  *model.mutable_inputs() = release_.module.manifest.inputs();
  *model.mutable_outputs() = release_.module.manifest.outputs();
  const Statistics sums = statistics();
  model.set_waiting(queue_.size());
  model.set_succeeded(sums.succeeded);
  model.set_failed(sums.failed);
  model.set_executions(sums.executions);
  model.set_queue_time_ns(absl::ToInt64Nanoseconds(sums.queue_time));
  model.set_device_time_ns(absl::ToInt64Nanoseconds(sums.device_time));
  const std::scoped_lock lock(mutex_);
  for (const Replica& replica : replicas_) *model.add_replicas() = replica.Describe();
  return model;
}

}  // namespace ferry::serving
