#include "device_agents/gpu/gpu_device.h"

#include <algorithm>
#include <list>
#include <optional>
#include <vector>

#include "device_agents/gpu/driver.h"
#include "device_agents/gpu/placement.h"
#include "device_agents/gpu/support.h"
#include "device_agents/runtime/host_memory.h"
#include "device_agents/runtime/local_executable.h"

namespace ferry {
namespace {

// Each holds some object of the driver's for every launch.
constexpr size_t kMaxRecordings = 16;

struct RecordedPlan {
  const Program* program;
  std::vector<Dims> input_dims;
  bool profiles = false;
  int state_side = 0;
  Placement placement;
  std::unique_ptr<GpuRecording> commands;
};

// All that a program has on a device.
class LoadedProgram {
 public:
  LoadedProgram(const GpuAdapter& adapter, const Program& program, const std::vector<Bytes>& blobs)
      : adapter_(adapter),
        program_(program),
        driver_(adapter.Open(program, blobs[program.code_blob].view())),
        memory_{.weights = {adapter, *driver_, program, blobs},
                .host = {adapter, *driver_, MemoryUse::kExchange},
                .device = {adapter, *driver_, MemoryUse::kDevice},
                .state = {adapter, *driver_, program.state.size()}} {}

  StateMemory& state() { return memory_.state; }

  // Valid until the next call.
  RecordedPlan& RecordingFor(const Plan& plan, bool profiles) {
    ReserveState(plan);
    const int side = memory_.state.side();
    const auto cached = std::ranges::find_if(recordings_, [&](const RecordedPlan& recorded) {
      return recorded.program == plan.program && recorded.profiles == profiles &&
             recorded.state_side == side && recorded.input_dims == plan.input_dims;
    });
    if (cached != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, cached);
      return recordings_.front();
    }
    RunLayout layout = LayOutRun(adapter_, *plan.program, plan);
    if (!memory_.host.Holds(layout.host) || !memory_.device.Holds(layout.device)) {
      recordings_.clear();
      memory_.host.Grow(layout.host);
      memory_.device.Grow(layout.device);
    }
    if (recordings_.size() == kMaxRecordings + (2 * program_.segments.size()))
      recordings_.pop_back();
    RecordedPlan recorded{
        plan.program, plan.input_dims, profiles, side, {*plan.program, memory_, std::move(layout)}};
    recorded.commands = driver_->Record(plan, recorded.placement, profiles);
    return recordings_.emplace_front(std::move(recorded));
  }

  int64_t bytes() const {
    return memory_.weights.bytes() + memory_.host.bytes() + memory_.device.bytes() +
           memory_.state.bytes();
  }

 private:
  void ReserveState(const Plan& plan) {
    if (program_.state.empty()) return;
    for (size_t i = 0; i < program_.buffers.size(); ++i) {
      if (program_.buffers[i].link)
        memory_.state.Reserve(program_.buffers[i], plan.buffer_bytes[i]);
    }
    if (state_generation_ != memory_.state.generation()) recordings_.clear();
    state_generation_ = memory_.state.generation();
  }

  const GpuAdapter& adapter_;
  const Program& program_;
  const std::unique_ptr<GpuDriver> driver_;
  ProgramMemory memory_;
  int64_t state_generation_ = 0;        // That of the recordings.
  std::list<RecordedPlan> recordings_;  // The most recently used first.
};

class GpuEngine final : public Engine {
 public:
  GpuEngine(std::shared_ptr<const GpuAdapter> adapter, const Program& program,
            std::vector<Bytes> blobs)
      : adapter_(std::move(adapter)), program_(program), blobs_(std::move(blobs)) {
    RequireSupported(*adapter_, program_);
    loaded_.emplace(*adapter_, program_, blobs_);
  }

  void Reserve(const Plan& plan) override {
    RequireSupported(*adapter_, *plan.program, plan);
    RequireMemory(plan.output_bytes, 0, "the outputs");
    OnDevice([&](LoadedProgram& loaded) { loaded.RecordingFor(plan, /*profiles=*/false); });
  }

  absl::Duration Execute(const Plan& plan, std::span<const Tensor> inputs,
                         std::span<Tensor> outputs, Watchdog& watchdog,
                         std::span<absl::Duration> step_times) override {
    absl::Duration time;
    OnDevice([&](LoadedProgram& loaded) {
      for (size_t link = 0; link < program_.state.size(); ++link) RequireState(loaded, link);
      const RecordedPlan& recorded = loaded.RecordingFor(plan, /*profiles=*/!step_times.empty());
      // Loading again after a lost device is no part of the execution.
      watchdog.StartExecution();
      std::ranges::fill(step_times, absl::ZeroDuration());
      recorded.placement.Send(inputs);
      time = recorded.commands->Run(watchdog, step_times);
      recorded.placement.Receive(outputs);
    });
    return time;
  }

  void WriteState(size_t link, const Bytes& contents) override {
    OnDevice([&](LoadedProgram& loaded) { loaded.state().Write(link, contents); });
  }
  void ReadState(size_t link, Bytes& contents) override {
    OnDevice([&](LoadedProgram& loaded) {
      RequireState(loaded, link);
      loaded.state().Read(link, contents);
    });
  }
  void AdvanceState() override { loaded_->state().Advance(); }

  int threads() const override { return 0; }
  int64_t held_bytes() const override { return loaded_ ? loaded_->bytes() : 0; }

 private:
  static void RequireState(LoadedProgram& loaded, size_t link) {
    if (!loaded.state().IsWritten(link)) OrThrow(StateLost("the GPU's driver failed"));
  }

  // When the driver fails, everything on the device goes, and the next call loads it afresh.
  template <typename Work>
  void OnDevice(const Work& work) {
    try {
      work(loaded_ ? *loaded_ : loaded_.emplace(*adapter_, program_, blobs_));
    } catch (const DriverError&) {
      loaded_.reset();
      throw;
    }
  }

  const std::shared_ptr<const GpuAdapter> adapter_;
  const Program& program_;
  const std::vector<Bytes> blobs_;
  std::optional<LoadedProgram> loaded_;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(std::shared_ptr<const GpuAdapter> adapter, const std::string& id,
            const std::map<std::string, std::string>& labels)
      : adapter_(std::move(adapter)) {
    info_.set_id(id);
    info_.set_kind(adapter_->kind);
    info_.set_name(adapter_->name);
    info_.set_target(adapter_->target);
    *info_.mutable_gpu() = adapter_->gpu;
    info_.mutable_labels()->insert(labels.begin(), labels.end());
  }

  const proto::DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Module& module,
                                                   const LoadOptions& options) override {
    return LoadExecutable(module, info_, options, [&](const Program& program) {
      return std::make_unique<GpuEngine>(adapter_, program, module.blobs);
    });
  }

 private:
  std::shared_ptr<const GpuAdapter> adapter_;
  proto::DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> MakeGpuDevice(std::shared_ptr<const GpuAdapter> adapter,
                                      const std::string& id,
                                      const std::map<std::string, std::string>& labels) {
  return std::make_unique<GpuDevice>(std::move(adapter), id, labels);
}

}  // namespace ferry
