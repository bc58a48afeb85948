#include "device_agents/runtime/local_executable.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "common/module_file.h"
#include "common/status.h"
#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/state.h"
#include "device_agents/runtime/statistics.h"
#include "device_agents/runtime/variant.h"

namespace ferry {
namespace {

// Plans share one arena, so each costs only its numbers.
constexpr size_t kMaxPlans = 64;

bool Overlap(const Bytes& a, const Bytes& b) {
  const auto distance = [](const Bytes& from, const Bytes& to) {
    return reinterpret_cast<uintptr_t>(to.data()) - reinterpret_cast<uintptr_t>(from.data());
  };
  return a.size() > 0 && b.size() > 0 && (distance(a, b) < a.size() || distance(b, a) < b.size());
}

void RequireOutputs(std::span<const Port> ports, const Plan& plan, std::span<const Tensor> inputs,
                    std::span<const Tensor> outputs) {
  if (outputs.size() != ports.size()) {
    Fail("the model has %d output(s), but %d are given", ports.size(), outputs.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& output = outputs[i];
    if (output.dtype() != ports[i].dtype || output.dims() != plan.output_dims[i]) {
      Fail("output \"%s\" must be %s%s, but it is %s%s", ports[i].name, Name(ports[i].dtype),
           ToString(plan.output_dims[i]), Name(output.dtype()), ToString(output.dims()));
    }
    const auto overlaps = [&](const Tensor& other) {
      return Overlap(output.bytes(), other.bytes());
    };
    if (std::ranges::any_of(inputs, overlaps) || std::ranges::any_of(outputs.first(i), overlaps)) {
      Fail("output \"%s\" overlaps another tensor; give it memory of its own", ports[i].name);
    }
  }
}

class LocalExecutable final : public Executable {
 public:
  LocalExecutable(const proto::Manifest& manifest, const proto::Variant& variant,
                  const std::vector<StateLink>& state,
                  const std::function<std::unique_ptr<Engine>(const Program&)>& make_engine,
                  absl::Duration start)
      : program_(WithState(ReadProgram(manifest, variant), state)),
        state_(program_),
        engine_(make_engine(program_)),
        report_{.target = variant.target(),
                .threads = engine_->threads(),
                .load_time = MonotonicTime() - start} {}

  const LoadReport& load_report() const override { return report_; }

  absl::StatusOr<RunResult> Run(std::span<const Tensor> inputs,
                                const CallOptions& options) override {
    return Catch([&] {
      Call call(*this, inputs, options);
      const absl::Duration time = call.Execute();
      if (!program_.state.empty()) {
        engine_->AdvanceState();
        state_.Advance(call.plan());
      }
      return RunResult{call.TakeOutputs(), time};
    });
  }

  absl::StatusOr<absl::Duration> RunInto(std::span<const Tensor> inputs,
                                         std::span<const Tensor> outputs,
                                         const CallOptions& options) override {
    if (!program_.state.empty()) return Executable::RunInto(inputs, outputs, options);
    return Catch([&] { return Call(*this, inputs, options, outputs).Execute(); });
  }

  absl::StatusOr<BenchResult> Bench(std::span<const Tensor> inputs, const BenchOptions& bench,
                                    const CallOptions& options) override {
    return Catch([&] {
      Call call(*this, inputs, options);
      BenchResult result = RunBench(bench, [&] { return call.Execute(); });
      result.peak_memory_bytes =
          engine_->held_bytes() + call.plan().input_bytes + call.plan().output_bytes;
      return result;
    });
  }

  absl::StatusOr<std::vector<absl::Duration>> Profile(std::span<const Tensor> inputs, int runs,
                                                      const CallOptions& options) override {
    return Catch([&] {
      if (runs < 1) Fail("the count of runs is %d, but must be at least 1", runs);
      Call call(*this, inputs, options);
      call.Execute();
      std::vector<absl::Duration> times(program_.launches.size());
      std::vector<std::vector<double>> samples(times.size());
      for (int run = 0; run < runs; ++run) {
        call.Execute(times);
        for (size_t i = 0; i < times.size(); ++i) {
          samples[i].push_back(absl::ToDoubleNanoseconds(times[i]));
        }
      }
      for (size_t i = 0; i < times.size(); ++i) times[i] = absl::Nanoseconds(Median(samples[i]));
      return times;
    });
  }

  absl::Status WriteState(size_t link, const Tensor& value, const CallOptions& options) override {
    return Catch([&] {
      Watchdog watchdog(options);
      const auto turn = AwaitTurn(options.queue_timeout, watchdog);
      state_.Prepare(link, value);
      engine_->WriteState(link, value.bytes());
      state_.Set(link, value);
    });
  }

  absl::StatusOr<Tensor> ReadState(size_t link, const CallOptions& options) override {
    return Catch([&] {
      Watchdog watchdog(options);
      const auto turn = AwaitTurn(options.queue_timeout, watchdog);
      const Tensor& shape = state_.Of(link);
      Bytes contents = Bytes::Allocate(shape.bytes().size());
      engine_->ReadState(link, contents);
      return Tensor(shape.dtype(), shape.dims(), std::move(contents));
    });
  }

 private:
  // One caller's turn, with the plan and the outputs for its inputs.
  class Call {
   public:
    Call(LocalExecutable& executable, std::span<const Tensor> inputs, const CallOptions& options,
         std::optional<std::span<const Tensor>> outputs = std::nullopt)
        : watchdog_(options),
          turn_(executable.AwaitTurn(options.queue_timeout, watchdog_)),
          engine_(*executable.engine_),
          state_(executable.state_),
          with_state_(executable.program_.state.empty() ? std::vector<Tensor>()
                                                        : state_.Complete(inputs)),
          inputs_(with_state_.empty() ? inputs : with_state_),
          plan_(executable.PlanFor(inputs_, outputs.has_value())) {
      const std::vector<Port>& specs = executable.program_.signature.outputs();
      if (outputs) {
        RequireOutputs(specs, plan_, inputs, *outputs);
        outputs_.assign(outputs->begin(), outputs->end());
        return;
      }
      outputs_.reserve(specs.size());
      for (size_t i = 0; i < specs.size(); ++i) {
        outputs_.push_back(state_.HoldsOutput(i) ? Tensor()
                                                 : Tensor(specs[i].dtype, plan_.output_dims[i]));
      }
    }

    absl::Duration Execute(std::span<absl::Duration> step_times = {}) {
      watchdog_.StartExecution();
      watchdog_.Check();
      return engine_.Execute(plan_, inputs_, outputs_, watchdog_, step_times);
    }

    const Plan& plan() const { return plan_; }
    std::vector<Tensor> TakeOutputs() {
      for (size_t i = outputs_.size(); i-- > 0;) {
        if (state_.HoldsOutput(i)) outputs_.erase(outputs_.begin() + i);
      }
      return std::move(outputs_);
    }

   private:
    Watchdog watchdog_;
    std::unique_lock<std::timed_mutex> turn_;
    Engine& engine_;
    const StateShapes& state_;
    const std::vector<Tensor> with_state_;
    std::span<const Tensor> inputs_;
    const Plan& plan_;
    std::vector<Tensor> outputs_;
  };

  std::unique_lock<std::timed_mutex> AwaitTurn(absl::Duration limit, Watchdog& watchdog) {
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

  // Valid until the next call.
  const Plan& PlanFor(std::span<const Tensor> inputs, bool outputs_given) {
    const auto cached = std::ranges::find_if(
        plans_, [&](const Plan& plan) { return PlanFits(program_, plan, inputs); });
    if (cached != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, cached);
    } else {
      Plan plan = MakePlan(program_, inputs);
      plan.outputs_given = outputs_given;
      engine_->Reserve(plan);
      plans_.push_front(std::move(plan));
      if (plans_.size() > kMaxPlans) plans_.pop_back();
    }
    return plans_.front();
  }

  const Program program_;
  StateShapes state_;
  const std::unique_ptr<Engine> engine_;
  const LoadReport report_;
  std::timed_mutex mutex_;  // Guards the state, the engine and the plans.
  std::list<Plan> plans_;   // The most recently used first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(
    const Module& module, const proto::DeviceInfo& device, const LoadOptions& options,
    const std::function<std::unique_ptr<Engine>(const Program&)>& make_engine) {
  const absl::Duration start = MonotonicTime();
  FERRY_ASSIGN_OR_RETURN(const int variant, ChooseVariant(module.manifest, device));
  FERRY_RETURN_IF_ERROR(CheckBlobSizes(module));
  return Catch([&]() -> std::unique_ptr<Executable> {
    return std::make_unique<LocalExecutable>(module.manifest, module.manifest.variants(variant),
                                             options.state, make_engine, start);
  });
}

}  // namespace ferry
