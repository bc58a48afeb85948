#include "device_agents/runtime/loaded_engine.h"

#include <algorithm>
#include <utility>

namespace ferry {
namespace {

// For each segment. Plans share one arena, so each costs only its numbers.
constexpr size_t kMaxPlans = 64;

}  // namespace

LoadedEngine::LoadedEngine(Program program, proto::DeviceInfo device, const std::string& target,
                           const EngineMaker& make_engine, absl::Duration start)
    : program_(std::move(program)),
      device_(std::move(device)),
      engine_(make_engine(program_)),
      report_{
          .target = target, .threads = engine_->threads(), .load_time = MonotonicTime() - start} {}

std::unique_lock<std::timed_mutex> LoadedEngine::AwaitTurn(absl::Duration limit,
                                                           Watchdog& watchdog) {
  std::unique_lock turn(mutex_, std::try_to_lock);
  const absl::Duration start = MonotonicTime();
  while (!turn && !turn.try_lock_for(std::chrono::milliseconds(5))) {
    watchdog.Check();
    if (MonotonicTime() - start > limit) {
      throw Error(absl::StatusCode::kUnavailable,
                  absl::StrFormat("the device was still busy after %s; wait longer with "
                                  "--queue-timeout",
                                  absl::FormatDuration(limit)));
    }
  }
  return turn;
}

const Plan& LoadedEngine::PlanFor(const Program& part, std::span<const Tensor> inputs,
                                  bool outputs_given) {
  const auto cached =
      std::ranges::find_if(plans_, [&](const Plan& plan) { return PlanFits(part, plan, inputs); });
  if (cached != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, cached);
  } else {
    Plan plan = MakePlan(part, inputs);
    plan.outputs_given = outputs_given;
    engine_->Reserve(plan);
    plans_.push_front(std::move(plan));
    if (plans_.size() > kMaxPlans * std::max<size_t>(program_.segments.size(), 1))
      plans_.pop_back();
  }
  return plans_.front();
}

bool Overlap(const Bytes& a, const Bytes& b) {
  const auto distance = [](const Bytes& from, const Bytes& to) {
    return reinterpret_cast<uintptr_t>(to.data()) - reinterpret_cast<uintptr_t>(from.data());
  };
  return a.size() > 0 && b.size() > 0 && (distance(a, b) < a.size() || distance(b, a) < b.size());
}

void RequireOutputs(std::span<const Port> ports, std::span<const Dims> dims,
                    std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  if (outputs.size() != ports.size()) {
    Fail("the model has %d output(s), but %d are given", ports.size(), outputs.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& output = outputs[i];
    if (output.dtype() != ports[i].dtype || output.dims() != dims[i]) {
      Fail("output \"%s\" must be %s%s, but it is %s%s", ports[i].name, Name(ports[i].dtype),
           ToString(dims[i]), Name(output.dtype()), ToString(output.dims()));
    }
    const auto overlaps = [&](const Tensor& other) {
      return Overlap(output.bytes(), other.bytes());
    };
    if (std::ranges::any_of(inputs, overlaps) || std::ranges::any_of(outputs.first(i), overlaps)) {
      Fail("output \"%s\" overlaps another tensor; give it memory of its own", ports[i].name);
    }
  }
}

}  // namespace ferry
