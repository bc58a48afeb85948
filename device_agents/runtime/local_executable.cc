#include "device_agents/runtime/local_executable.h"

#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "common/module_file.h"
#include "common/status.h"
#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/controlled_executable.h"
#include "device_agents/runtime/profile.h"
#include "device_agents/runtime/state.h"
#include "device_agents/runtime/variant.h"

namespace ferry {
namespace {

class LocalExecutable final : public Executable {
 public:
  explicit LocalExecutable(std::unique_ptr<LoadedEngine> loaded)
      : loaded_(std::move(loaded)),
        program_(loaded_->program()),
        state_(program_.signature, program_.state) {}

  const LoadReport& load_report() const override { return loaded_->report(); }

  absl::StatusOr<RunResult> Run(std::span<const Tensor> inputs,
                                const CallOptions& options) override {
    return Catch([&] {
      Call call(*this, inputs, options);
      const absl::Duration time = call.Execute();
      if (!program_.state.empty()) {
        loaded_->engine().AdvanceState();
        for (size_t link = 0; link < program_.state.size(); ++link) {
          const Dims& dims = call.plan().output_dims[program_.state[link].output];
          state_.Set(link, Tensor::ShapeOnly(state_.Of(link).dtype(), dims));
        }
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
      BenchResult result =
          RunBench(bench, [&] { return call.Execute(); }, ThisHost(loaded_->device(), options));
      result.peak_memory_bytes =
          loaded_->engine().held_bytes() + call.plan().input_bytes + call.plan().output_bytes;
      return result;
    });
  }

  absl::StatusOr<ProfileResult> Profile(std::span<const Tensor> inputs, int runs,
                                        const CallOptions& options) override {
    return Catch([&] {
      Call call(*this, inputs, options);
      std::vector<absl::Duration> times(program_.launches.size());
      const auto timed = [&](TimedRun& run) {
        call.Execute(times);
        run.Add(call.plan(), times);
      };
      return RunProfile(runs, times.size(), [&] { return call.Execute(); }, timed);
    });
  }

  absl::Status WriteState(size_t link, const Tensor& value, const CallOptions& options) override {
    return Catch([&] {
      Watchdog watchdog(options);
      const auto turn = loaded_->AwaitTurn(options.queue_timeout, watchdog);
      state_.Prepare(link, value);
      loaded_->engine().WriteState(link, value.bytes());
      state_.Set(link, Tensor::ShapeOnly(value.dtype(), value.dims()));
    });
  }

  absl::StatusOr<Tensor> ReadState(size_t link, const CallOptions& options) override {
    return Catch([&] {
      Watchdog watchdog(options);
      const auto turn = loaded_->AwaitTurn(options.queue_timeout, watchdog);
      const Tensor& shape = state_.Of(link);
      Bytes contents = Bytes::Allocate(shape.bytes().size());
      loaded_->engine().ReadState(link, contents);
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
          turn_(executable.loaded_->AwaitTurn(options.queue_timeout, watchdog_)),
          engine_(executable.loaded_->engine()),
          state_(executable.state_),
          with_state_(executable.program_.state.empty() ? std::vector<Tensor>()
                                                        : state_.Complete(inputs)),
          inputs_(with_state_.empty() ? inputs : with_state_),
          plan_(executable.loaded_->PlanFor(executable.program_, inputs_, outputs.has_value())) {
      const std::vector<Port>& specs = executable.program_.signature.outputs();
      if (outputs) {
        RequireOutputs(specs, plan_.output_dims, inputs, *outputs);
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
    std::vector<Tensor> TakeOutputs() { return state_.WithoutState(std::move(outputs_)); }

   private:
    Watchdog watchdog_;
    std::unique_lock<std::timed_mutex> turn_;
    Engine& engine_;
    const StateValues& state_;
    const std::vector<Tensor> with_state_;
    std::span<const Tensor> inputs_;
    const Plan& plan_;
    std::vector<Tensor> outputs_;
  };

  const std::unique_ptr<LoadedEngine> loaded_;
  const Program& program_;
  StateValues state_;  // Without their elements. It is for whoever has the turn.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(
    const Module& module, const proto::DeviceInfo& device, const LoadOptions& options,
    const std::function<std::unique_ptr<Engine>(const Program&)>& make_engine) {
  const absl::Duration start = MonotonicTime();
  FERRY_ASSIGN_OR_RETURN(const int variant, ChooseVariant(module.manifest, device));
  FERRY_RETURN_IF_ERROR(CheckBlobSizes(module));
  return Catch([&]() -> std::unique_ptr<Executable> {
    const proto::Variant& chosen = module.manifest.variants(variant);
    Program program = ReadProgram(module.manifest, chosen);
    CheckLinks(program.signature.inputs(), program.signature.outputs(), options.state);
    if (!program.control) LinkState(program, options.state);
    auto loaded = std::make_unique<LoadedEngine>(std::move(program), device, chosen.target(),
                                                 make_engine, start);
    if (loaded->program().control)
      return MakeControlledExecutable(std::move(loaded), options.state);
    return std::make_unique<LocalExecutable>(std::move(loaded));
  });
}

}  // namespace ferry
