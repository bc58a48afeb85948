// The commands of one plan, recorded once so that a run is only copy, submit and wait.

#pragma once

#include <volk.h>

#include <span>
#include <vector>

#include "absl/time/time.h"
#include "common/tensor.h"
#include "device_agents/runtime/batches.h"
#include "device_agents/runtime/hazards.h"
#include "device_agents/runtime/watchdog.h"
#include "device_agents/vulkan/pipelines.h"
#include "device_agents/vulkan/run_layout.h"
#include "device_agents/vulkan/stopwatch.h"
#include "device_agents/vulkan/weights.h"

namespace ferry::vulkan {

// What all the recordings of a program refer to. None outlives it, or a growth of its pools.
struct Resources {
  const Program& program;
  Context context;
  Pipelines pipelines;
  Weights weights;
  // Behind RunLayout::host and RunLayout::device.
  MemoryPool host;
  MemoryPool device;
};

// Its functions throw Error.
class Recording {
 public:
  // The pools must hold `layout`. With `profiles`, launches never overlap, and each is timed.
  Recording(const Resources& resources, const Plan& plan, RunLayout layout, bool profiles);

  bool IsFor(const Plan& plan, bool profiles) const {
    return profiles == profiles_ && plan.input_dims == input_dims_;
  }

  // As Engine::Execute(). The time leaves out the copies of inputs and outputs.
  absl::Duration Run(std::span<const Tensor> inputs, std::span<Tensor> outputs, Watchdog& watchdog,
                     std::span<absl::Duration> step_times);

 private:
  Region OnHost(size_t slot) const { return resources_.host.At(layout_.host.places[slot]); }
  // Where kernels find it.
  Region Bound(size_t slot) const;

  void RecordStart(VkCommandBuffer commands);
  void RecordDispatch(VkCommandBuffer commands, const Plan& plan, const Dispatch& dispatch,
                      HazardTracker& hazards);
  void RecordEnd(VkCommandBuffer commands);
  void RecordCopy(VkCommandBuffer commands, Region from, Region to, int64_t bytes) const;
  std::vector<VkDescriptorBufferInfo> BindingsOf(const Plan& plan, size_t step) const;
  VkDescriptorSet MakeSet(const Program::Launch& launch,
                          std::span<const VkDescriptorBufferInfo> bindings) const;

  void Send(std::span<const Tensor> inputs) const;
  void ReportErrors() const;
  void Receive(std::span<Tensor> outputs) const;
  absl::Duration ReadTimes(std::span<absl::Duration> step_times);

  const Resources& resources_;
  const Context& context_;
  const std::vector<Dims> input_dims_;
  const RunLayout layout_;
  const bool profiles_;
  Stopwatch stopwatch_;
  Owned<VkDescriptorPool> descriptors_;
  // One for each launch; null if it has no tasks.
  std::vector<VkDescriptorSet> sets_;
  Owned<VkCommandPool> command_pool_;
  std::vector<VkCommandBuffer> batches_;
};

}  // namespace ferry::vulkan
