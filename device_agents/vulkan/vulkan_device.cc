#include "device_agents/vulkan/vulkan_device.h"

#include <algorithm>
#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "device_agents/runtime/host_memory.h"
#include "device_agents/runtime/local_executable.h"
#include "device_agents/vulkan/adapter.h"
#include "device_agents/vulkan/recording.h"
#include "device_agents/vulkan/support.h"

namespace ferry::vulkan {
namespace {

// Each holds a descriptor set and commands for every launch.
constexpr size_t kMaxRecordings = 16;

// All that a program has on a logical device of its own.
class LoadedProgram {
 public:
  LoadedProgram(const Adapter& adapter, const Program& program, const std::vector<Bytes>& blobs)
      : resources_{.program = program,
                   .context = Context(adapter),
                   .pipelines = {resources_.context, program, blobs[program.code_blob].view()},
                   .weights = {resources_.context, program, blobs},
                   .host = {resources_.context, MemoryPool::Use::kExchange},
                   .device = {resources_.context, MemoryPool::Use::kDevice}} {}

  // Valid until the next call.
  Recording& RecordingFor(const Plan& plan, bool profiles) {
    const auto cached = std::ranges::find_if(
        recordings_, [&](const Recording& recording) { return recording.IsFor(plan, profiles); });
    if (cached != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, cached);
      return recordings_.front();
    }
    RunLayout layout = LayOutRun(resources_.context.adapter(), resources_.program, plan);
    if (!resources_.host.Holds(layout.host) || !resources_.device.Holds(layout.device)) {
      recordings_.clear();
      resources_.host.Grow(layout.host);
      resources_.device.Grow(layout.device);
    }
    if (recordings_.size() == kMaxRecordings) recordings_.pop_back();
    return recordings_.emplace_front(resources_, plan, std::move(layout), profiles);
  }

  int64_t bytes() const {
    return resources_.weights.bytes() + resources_.host.bytes() + resources_.device.bytes();
  }

 private:
  Resources resources_;
  std::list<Recording> recordings_;  // The most recently used first.
};

class VulkanEngine final : public Engine {
 public:
  VulkanEngine(Adapter adapter, const Program& program, std::vector<Bytes> blobs)
      : adapter_(std::move(adapter)), program_(program), blobs_(std::move(blobs)) {
    RequireSupported(adapter_, program_, blobs_[program_.code_blob].view());
    loaded_.emplace(adapter_, program_, blobs_);
  }

  void Reserve(const Plan& plan) override {
    RequireSupported(adapter_, program_, plan);
    RequireMemory(plan.output_bytes, 0, "the outputs");
    OnDevice([&](LoadedProgram& loaded) { loaded.RecordingFor(plan, /*profiles=*/false); });
  }

  absl::Duration Execute(const Plan& plan, std::span<const Tensor> inputs,
                         std::span<Tensor> outputs, Watchdog& watchdog,
                         std::span<absl::Duration> step_times) override {
    absl::Duration time;
    OnDevice([&](LoadedProgram& loaded) {
      Recording& recording = loaded.RecordingFor(plan, /*profiles=*/!step_times.empty());
      // Loading again after a lost device is no part of the execution.
      watchdog.StartExecution();
      time = recording.Run(inputs, outputs, watchdog, step_times);
    });
    return time;
  }

  int threads() const override { return 0; }
  int64_t held_bytes() const override { return loaded_ ? loaded_->bytes() : 0; }

 private:
  // When the driver fails, everything on the device goes, and the next call loads it afresh.
  template <typename Work>
  void OnDevice(const Work& work) {
    try {
      work(loaded_ ? *loaded_ : loaded_.emplace(adapter_, program_, blobs_));
    } catch (const DriverError&) {
      loaded_.reset();
      throw;
    }
  }

  const Adapter adapter_;
  const Program& program_;
  const std::vector<Bytes> blobs_;
  std::optional<LoadedProgram> loaded_;
};

class VulkanDevice final : public Device {
 public:
  VulkanDevice(Adapter adapter, const std::string& id,
               const std::map<std::string, std::string>& labels)
      : adapter_(std::move(adapter)) {
    info_.set_id(id);
    info_.set_kind("vulkan");
    info_.set_name(adapter_.name);
    info_.set_target("vulkan");
    *info_.mutable_gpu() = adapter_.gpu;
    info_.mutable_labels()->insert(labels.begin(), labels.end());
  }

  const proto::DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Module& module,
                                                   const LoadOptions& /*options*/) override {
    return LoadExecutable(module, info_, [&](const Program& program) {
      return std::make_unique<VulkanEngine>(adapter_, program, module.blobs);
    });
  }

 private:
  Adapter adapter_;
  proto::DeviceInfo info_;
};

}  // namespace

FoundDevices FindDevices(const std::string& agent_name,
                         const std::map<std::string, std::string>& labels) {
  Adapters adapters = FindAdapters();
  FoundDevices found{.notes = std::move(adapters.notes)};
  for (const Adapter& adapter : adapters.usable) {
    const std::string id = absl::StrFormat("%s/vulkan:%d", agent_name, found.devices.size());
    found.devices.push_back(MakeDevice(adapter, id, labels));
  }
  return found;
}

std::unique_ptr<Device> MakeDevice(const Adapter& adapter, const std::string& id,
                                   const std::map<std::string, std::string>& labels) {
  return std::make_unique<VulkanDevice>(adapter, id, labels);
}

}  // namespace ferry::vulkan
