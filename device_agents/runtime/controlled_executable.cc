#include "device_agents/runtime/controlled_executable.h"

#include <algorithm>
#include <utility>

#include "device_agents/runtime/bench.h"
#include "device_agents/runtime/control.h"
#include "device_agents/runtime/profile.h"
#include "device_agents/runtime/state.h"

namespace ferry {
namespace {

int64_t BytesIn(std::span<const Tensor> tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += std::ssize(tensor.bytes());
  return bytes;
}

class ControlledExecutable final : public Executable {
 public:
  ControlledExecutable(std::unique_ptr<LoadedEngine> loaded, std::vector<StateLink> links)
      : loaded_(std::move(loaded)),
        program_(loaded_->program()),
        links_(std::move(links)),
        state_(program_.signature, links_) {}

  const LoadReport& load_report() const override { return loaded_->report(); }

  absl::StatusOr<RunResult> Run(std::span<const Tensor> inputs,
                                const CallOptions& options) override {
    return InTurn(options, [&] {
      RunResult result = Execute(inputs, options);
      for (size_t link = 0; link < links_.size(); ++link)
        state_.Set(link, result.outputs[links_[link].output]);
      return RunResult{state_.WithoutState(std::move(result.outputs)), result.device_time};
    });
  }

  absl::StatusOr<absl::Duration> RunInto(std::span<const Tensor> inputs,
                                         std::span<const Tensor> outputs,
                                         const CallOptions& options) override {
    if (!links_.empty()) return Executable::RunInto(inputs, outputs, options);
    return InTurn(options, [&] {
      const RunResult result = Execute(inputs, options);
      std::vector<Dims> dims;
      for (const Tensor& output : result.outputs) dims.push_back(output.dims());
      RequireOutputs(program_.signature.outputs(), dims, inputs, outputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Bytes& bytes = result.outputs[i].bytes();
        std::copy_n(bytes.data(), bytes.size(), Tensor(outputs[i]).mutable_data());
      }
      return result.device_time;
    });
  }

  absl::StatusOr<BenchResult> Bench(std::span<const Tensor> inputs, const BenchOptions& bench,
                                    const CallOptions& options) override {
    return InTurn(options, [&] {
      most_passed_bytes_ = 0;
      BenchResult result = RunBench(
          bench, [&] { return Execute(inputs, options).device_time; },
          ThisHost(loaded_->device(), options));
      result.peak_memory_bytes = loaded_->engine().held_bytes() + most_passed_bytes_;
      return result;
    });
  }

  absl::StatusOr<ProfileResult> Profile(std::span<const Tensor> inputs, int runs,
                                        const CallOptions& options) override {
    const auto timed = [&](TimedRun& run) {
      run.control_time = Execute(inputs, options, &run).device_time;
      for (const StepProfile& step : run.steps) run.control_time -= step.time;
    };
    return InTurn(options, [&] {
      return RunProfile(
          runs, program_.launches.size(), [&] { return Execute(inputs, options).device_time; },
          timed);
    });
  }

  absl::Status WriteState(size_t link, const Tensor& value, const CallOptions& options) override {
    return InTurn(options, [&] {
      state_.Prepare(link, value);
      state_.Set(link, value.Copy());
    });
  }

  absl::StatusOr<Tensor> ReadState(size_t link, const CallOptions& options) override {
    return InTurn(options, [&] { return state_.Of(link).Copy(); });
  }

 private:
  template <typename Work>
  auto InTurn(const CallOptions& options, const Work& work) -> decltype(Catch(work)) {
    return Catch([&] {
      Watchdog watchdog(options);
      const auto turn = loaded_->AwaitTurn(options.queue_timeout, watchdog);
      return work();
    });
  }

  // Gives all the outputs, each with memory of its own, and the time from start to end.
  RunResult Execute(std::span<const Tensor> given, const CallOptions& options,
                    TimedRun* timed = nullptr) {
    const absl::Duration start = MonotonicTime();
    const std::vector<Tensor> inputs =
        links_.empty() ? std::vector(given.begin(), given.end()) : state_.Complete(given);
    OrThrow(program_.signature.Bind(inputs));
    // An engine may start its watchdog afresh for each segment.
    Watchdog whole(options);
    Watchdog part(options);
    whole.StartExecution();
    part.StartExecution();
    const auto run_segment = [&](uint32_t index, std::span<const Tensor> in) {
      return RunSegment(index, in, part, timed);
    };
    std::vector<Tensor> outputs = RunControl(*program_.control, inputs, run_segment, whole);

    const auto same_type = [](const Tensor& tensor, const Port& port) {
      return tensor.dtype() == port.dtype;
    };
    if (!std::ranges::equal(outputs, program_.signature.outputs(), same_type)) {
      InvalidManifest("its control does not give its outputs");
    }
    for (auto output = outputs.begin(); output != outputs.end(); ++output) {
      const auto shares = [&](const Tensor& other) {
        return Overlap(output->bytes(), other.bytes());
      };
      if (std::ranges::any_of(inputs, shares) || std::any_of(outputs.begin(), output, shares))
        *output = output->Copy();
    }
    return {std::move(outputs), MonotonicTime() - start};
  }

  std::vector<Tensor> RunSegment(uint32_t index, std::span<const Tensor> inputs, Watchdog& watchdog,
                                 TimedRun* timed) {
    if (index >= program_.segments.size()) InvalidManifest("it calls a segment that it lacks");
    const Program& segment = program_.segments[index];
    const Plan& plan = loaded_->PlanFor(segment, inputs);
    std::vector<Tensor> outputs;
    outputs.reserve(plan.output_dims.size());
    for (const Port& port : segment.signature.outputs())
      outputs.emplace_back(port.dtype, plan.output_dims[outputs.size()]);
    std::vector<absl::Duration> times(timed != nullptr ? plan.launches.size() : 0);
    loaded_->engine().Execute(plan, inputs, outputs, watchdog, times);
    if (timed != nullptr) timed->Add(plan, times);
    most_passed_bytes_ = std::max(most_passed_bytes_, BytesIn(inputs) + BytesIn(outputs));
    return outputs;
  }

  const std::unique_ptr<LoadedEngine> loaded_;
  const Program& program_;
  const std::vector<StateLink> links_;
  // These are for whoever has the turn.
  StateValues state_;
  int64_t most_passed_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Executable> MakeControlledExecutable(std::unique_ptr<LoadedEngine> loaded,
                                                     std::vector<StateLink> links) {
  return std::make_unique<ControlledExecutable>(std::move(loaded), std::move(links));
}

}  // namespace ferry
