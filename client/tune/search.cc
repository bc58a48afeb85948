#include "client/tune/search.h"

#include <algorithm>
#include <future>
#include <mutex>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

// In one module, beside the best so far.
constexpr size_t kCandidates = 6;
constexpr int kRuns = 5;
// Less is within the noise of most machines.
constexpr double kLeastGain = 1.03;
// Of the largest result. Winograd's method needs a fifth of it.
constexpr double kTolerance = 1e-4;

class Searcher {
 public:
  Searcher(const Target& target, std::vector<Subject>& subjects, const SearchOptions& options)
      : target_(target), subjects_(subjects), options_(options), efforts_(subjects.size()) {}

  void Work(const Rig& rig) {
    std::unique_lock lock(mutex_);
    while (const std::optional<size_t> next = Next()) {
      Subject subject = subjects_[*next];
      Effort& effort = efforts_[*next];
      effort.is_taken = true;
      lock.unlock();
      const absl::Duration start = MonotonicTime();
      const absl::Status status = Catch([&] { Step(rig, subject); });
      lock.lock();
      effort = {.last_step = MonotonicTime() - start};
      if (absl::IsCancelled(status) && MonotonicTime() >= options_.deadline) return;
      OrThrow(status);
      subject.devices.insert(rig.device.info().id());
      subjects_[*next] = subject;
      options_.on_step(subject);
    }
  }

  std::vector<Config> Untried(const Subject& subject) const {
    std::vector<Config> configs = Neighbours(subject.contraction, subject.record.best, target_);
    std::erase_if(configs, [&](const Config& c) { return subject.record.tried.contains(c); });
    return configs;
  }

 private:
  struct Effort {
    absl::Duration last_step;
    bool is_taken = false;
  };

  // Needs the mutex. What earlier searches tried counts too, so one that resumes goes on to the
  // rest.
  std::optional<size_t> Next() const {
    std::optional<size_t> best;
    const auto need = [&](size_t i) {
      return subjects_[i].ms / static_cast<double>(kCandidates + subjects_[i].record.tried.size());
    };
    for (size_t i = 0; i < subjects_.size(); ++i) {
      const bool fits = MonotonicTime() + efforts_[i].last_step < options_.deadline;
      if (efforts_[i].is_taken || !fits || Untried(subjects_[i]).empty()) continue;
      if (!best || need(i) > need(*best)) best = i;
    }
    return best;
  }

  // Empty if the target's limits refuse one of them.
  std::vector<double> Times(const Rig& rig, const Subject& subject,
                            std::span<const Config> configs) const {
    const auto module = Catch([&] { return CompileTrials(subject.contraction, configs, target_); });
    if (absl::IsUnimplemented(module.status()) || absl::IsInvalidArgument(module.status()))
      return {};
    const auto steps =
        Catch([&] { return TimeTrials(rig, OrThrow(module), configs.size(), kRuns); });
    if (absl::IsResourceExhausted(steps.status())) return {};
    std::vector<double> times;
    for (const StepProfile& step : OrThrow(steps))
      times.push_back(std::max(absl::ToDoubleNanoseconds(step.time), 1.0));
    return times;
  }

  void Step(const Rig& rig, Subject& subject) const {
    TuningRecord& record = subject.record;
    std::vector<Config> configs = Untried(subject);
    configs.resize(std::min(configs.size(), kCandidates));
    record.tried.insert(configs.begin(), configs.end());
    // In the middle, as the first to run finds the caches otherwise.
    const size_t middle = configs.size() / 2;
    configs.insert(configs.begin() + static_cast<int>(middle), record.best);
    const std::vector<double> times = Times(rig, subject, configs);
    if (times.empty()) return;
    subject.trials += static_cast<int>(configs.size()) - 1;
    const size_t fastest = std::ranges::min_element(times) - times.begin();
    if (times[middle] < kLeastGain * times[fastest]) return;

    const Config& winner = configs[fastest];
    const std::vector<double> again =
        Times(rig, subject, std::vector{winner, record.best, record.best, winner});
    const double gain = again.empty() ? 0 : std::min(again[1] / again[0], again[2] / again[3]);
    if (gain < kLeastGain) return;
    if (RunTrial(rig, CompileComparison(subject.contraction, winner, target_)) <= kTolerance) {
      record.best = winner;
      record.speed *= gain;
    }
  }

  const Target& target_;
  std::vector<Subject>& subjects_;
  const SearchOptions& options_;
  std::mutex mutex_;
  std::vector<Effort> efforts_;
};

}  // namespace

bool Search(std::span<const Rig> rigs, std::vector<Subject>& subjects,
            const SearchOptions& options) {
  const Target target = OrThrow(TargetFor(rigs[0].device.info()));
  Searcher searcher(target, subjects, options);
  const auto work = [&](Rig rig) {
    rig.load.cancelled = rig.call.cancelled = [&, asked = rig.call.cancelled] {
      return MonotonicTime() >= options.deadline || (asked && asked());
    };
    return Catch([&] { searcher.Work(rig); });
  };
  std::vector<std::future<absl::Status>> workers;
  for (const Rig& rig : rigs) workers.push_back(std::async(std::launch::async, work, rig));
  std::vector<absl::Status> outcomes;
  for (auto& worker : workers) outcomes.push_back(worker.get());
  if (std::ranges::none_of(outcomes, &absl::Status::ok)) OrThrow(outcomes[0]);
  return std::ranges::any_of(subjects,
                             [&](const Subject& s) { return !searcher.Untried(s).empty(); });
}

}  // namespace ferry
