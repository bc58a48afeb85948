#include "device_agents/runtime/batches.h"

#include <algorithm>
#include <cmath>

namespace ferry {
namespace {

constexpr double kBatchNanoseconds = 1e8;
// Fewer would leave cores idle.
constexpr int64_t kMinTasks = 64;
// Of one launch, so that an absurd estimate cannot fill memory with commands.
constexpr double kMaxBatches = 4096;

int64_t TasksPerDispatch(int64_t tasks, double nanoseconds, int64_t max_tasks) {
  const auto batches =
      static_cast<int64_t>(std::clamp(std::ceil(nanoseconds / kBatchNanoseconds), 1., kMaxBatches));
  return std::min(std::max((tasks + batches - 1) / batches, kMinTasks), max_tasks);
}

}  // namespace

std::vector<Batch> CutIntoBatches(const Plan& plan, const Pace& pace, int64_t max_tasks) {
  std::vector<Batch> batches(1);
  double filled = 0;
  for (size_t step = 0; step < plan.launches.size(); ++step) {
    const int64_t total = plan.launches[step].tasks;
    const double nanoseconds = GuessNanoseconds(plan.launches[step], pace);
    const int64_t stride = TasksPerDispatch(total, nanoseconds, max_tasks);
    for (int64_t first = 0; first < total; first += stride) {
      const int64_t tasks = std::min(stride, total - first);
      const double share = nanoseconds * static_cast<double>(tasks) / static_cast<double>(total);
      if (filled > 0 && filled + share > kBatchNanoseconds) {
        batches.emplace_back();
        filled = 0;
      }
      batches.back().push_back({step, first, tasks});
      filled += share;
    }
  }
  return batches;
}

}  // namespace ferry
