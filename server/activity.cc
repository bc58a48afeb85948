#include "server/activity.h"

#include <algorithm>
#include <utility>

namespace ferry {

Activity::Feed::Feed(Activity& activity, Benchmark benchmark) : activity_(activity) {
  const std::scoped_lock lock(activity_.mutex_);
  benchmark_ = activity_.benchmarks_.insert(activity_.benchmarks_.end(), std::move(benchmark));
}

Activity::Feed::~Feed() {
  const std::scoped_lock lock(activity_.mutex_);
  activity_.benchmarks_.erase(benchmark_);
}

void Activity::Feed::Add(const proto::Samples& samples) {
  proto::Samples latest = samples;
  latest.clear_ms();
  const std::scoped_lock lock(activity_.mutex_);
  benchmark_->count += samples.ms_size();
  if (latest.has_elapsed_ns()) benchmark_->latest = latest;
  std::deque<double>& recent = benchmark_->recent_ms;
  recent.insert(recent.end(), samples.ms().end() - std::min<int>(samples.ms_size(), kRecentSamples),
                samples.ms().end());
  while (recent.size() > kRecentSamples) recent.pop_front();
}

std::vector<Activity::Benchmark> Activity::Benchmarks() {
  const std::scoped_lock lock(mutex_);
  return {benchmarks_.begin(), benchmarks_.end()};
}

}  // namespace ferry
