// The commands of one plan, recorded once so that a run is only copy, submit and wait.

#pragma once

#include <volk.h>

#include <span>
#include <vector>

#include "absl/time/time.h"
#include "device_agents/gpu/placement.h"
#include "device_agents/runtime/batches.h"
#include "device_agents/runtime/hazards.h"
#include "device_agents/runtime/watchdog.h"
#include "device_agents/vulkan/pipelines.h"
#include "device_agents/vulkan/stopwatch.h"

namespace ferry::vulkan {

class Recording final : public GpuRecording {
 public:
  // As GpuDriver::Record(). The first three outlive it.
  Recording(const Context& context, const Pipelines& pipelines, const Program& program,
            const Plan& plan, const Placement& placement, bool profiles);

  absl::Duration Run(Watchdog& watchdog, std::span<absl::Duration> step_times) override;

 private:
  void RecordStart(VkCommandBuffer commands, const Placement& placement);
  void RecordDispatch(VkCommandBuffer commands, const Plan& plan, const Placement& placement,
                      const LaunchPart& dispatch, HazardTracker& hazards);
  void RecordEnd(VkCommandBuffer commands, const Placement& placement);
  std::vector<VkDescriptorBufferInfo> BindingsOf(const Plan& plan, const Placement& placement,
                                                 size_t step) const;
  VkDescriptorSet MakeSet(const Program::Launch& launch,
                          std::span<const VkDescriptorBufferInfo> bindings) const;
  absl::Duration ReadTimes(std::span<absl::Duration> step_times);

  const Context& context_;
  const Pipelines& pipelines_;
  const Program& program_;
  const bool profiles_;
  Stopwatch stopwatch_;
  Owned<VkDescriptorPool> descriptors_;
  // One for each launch; null if it has no tasks.
  std::vector<VkDescriptorSet> sets_;
  Owned<VkCommandPool> command_pool_;
  std::vector<VkCommandBuffer> batches_;
};

}  // namespace ferry::vulkan
