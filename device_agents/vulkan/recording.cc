#include "device_agents/vulkan/recording.h"

#include <array>
#include <bit>

#include "device_agents/gpu/support.h"
#include "device_agents/vulkan/memory.h"
#include "device_agents/vulkan/shader_abi.h"
#include "device_agents/vulkan/support.h"

namespace ferry::vulkan {
namespace {

constexpr VkPipelineStageFlags kCompute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr VkPipelineStageFlags kTransfer = VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkPipelineStageFlags kHost = VK_PIPELINE_STAGE_HOST_BIT;

Owned<VkDescriptorPool> MakeDescriptorPool(const Context& context, const Program& program) {
  // No count may be 0.
  const uint32_t sets = program.launches.size() + 1;
  uint32_t storage_buffers = 1;
  for (const Program::Launch& launch : program.launches) storage_buffers += BindingCount(launch);
  const std::array sizes = {
      VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, sets},
      VkDescriptorPoolSize{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, storage_buffers}};
  return context.Create(context.vk().vkCreateDescriptorPool, context.vk().vkDestroyDescriptorPool,
                        {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                         .maxSets = sets,
                         .poolSizeCount = sizes.size(),
                         .pPoolSizes = sizes.data()},
                        "recording commands");
}

// Of its arguments: nothing writes the scalars, and no two launches share an error word.
std::vector<MemoryAccess> AccessesOf(const Program::Launch& launch,
                                     std::span<const VkDescriptorBufferInfo> bindings) {
  std::vector<MemoryAccess> accesses;
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    const VkDescriptorBufferInfo& binding = bindings[1 + i];
    accesses.push_back({.allocation = std::bit_cast<uint64_t>(binding.buffer),
                        .begin = static_cast<int64_t>(binding.offset),
                        .end = static_cast<int64_t>(binding.offset + binding.range),
                        .writes = launch.writes[i]});
  }
  return accesses;
}

}  // namespace

Recording::Recording(const Context& context, const Pipelines& pipelines, const Program& program,
                     const Plan& plan, const Placement& placement, bool profiles)
    : context_(context),
      pipelines_(pipelines),
      program_(program),
      profiles_(profiles),
      stopwatch_(context_, profiles ? plan.launches.size() + 1 : 2),
      descriptors_(MakeDescriptorPool(context_, program)),
      sets_(plan.launches.size()),
      command_pool_(context_.MakeCommandPool()) {
  const Adapter& adapter = context_.adapter();
  if (profiles && !stopwatch_.works()) {
    Unsupported("%s has no timestamps, so it cannot time single kernels", adapter.name);
  }
  // Barriers order a queue's commands across submissions too.
  HazardTracker hazards;
  const std::vector<Batch> batches = CutIntoBatches(plan, adapter.pace, adapter.max_workgroups);
  for (const Batch& batch : batches) {
    batches_.push_back(context_.Record(command_pool_.get(), [&](VkCommandBuffer commands) {
      if (&batch == &batches.front()) RecordStart(commands, placement);
      for (const LaunchPart& dispatch : batch) {
        RecordDispatch(commands, plan, placement, dispatch, hazards);
      }
      if (&batch == &batches.back()) RecordEnd(commands, placement);
    }));
  }
}

void Recording::RecordStart(VkCommandBuffer commands, const Placement& placement) {
  // For the upload of the weights, and for the last run, which used the same arena.
  context_.Barrier(commands, kCompute | kTransfer, kCompute | kTransfer);
  if (!context_.adapter().shares_memory) {
    RecordCopies(context_, commands, placement.Uploads());
    context_.Barrier(commands, kTransfer, kCompute);
  }
  stopwatch_.Mark(commands);
}

void Recording::RecordDispatch(VkCommandBuffer commands, const Plan& plan,
                               const Placement& placement, const LaunchPart& dispatch,
                               HazardTracker& hazards) {
  const VolkDeviceTable& vk = context_.vk();
  const Program::Launch& launch = program_.launches[dispatch.step];
  VkDescriptorSet& set = sets_[dispatch.step];
  bool waits = true;
  if (dispatch.first_task == 0) {
    const std::vector<VkDescriptorBufferInfo> bindings = BindingsOf(plan, placement, dispatch.step);
    set = MakeSet(launch, bindings);
    waits = profiles_ || hazards.NeedsBarrier(AccessesOf(launch, bindings));
  }
  // Tasks are independent, but validation sees only that the dispatches of one launch write the
  // same binding. Each of them fills the device, so to wait between them costs next to nothing.
  if (waits) context_.Barrier(commands, kCompute, kCompute);

  const VkPipelineLayout layout = pipelines_.LayoutOf(launch).pipeline.get();
  const ShaderConstants constants{.first_task = static_cast<int32_t>(dispatch.first_task)};
  vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.PipelineOf(launch));
  vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                             nullptr);
  vk.vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(constants),
                        &constants);
  vk.vkCmdDispatch(commands, dispatch.tasks, 1, 1);
  const bool last = dispatch.first_task + dispatch.tasks == plan.launches[dispatch.step].tasks;
  if (profiles_ && last) stopwatch_.Mark(commands);
}

void Recording::RecordEnd(VkCommandBuffer commands, const Placement& placement) {
  if (!profiles_) stopwatch_.Mark(commands);
  if (context_.adapter().shares_memory) return context_.Barrier(commands, kCompute, kHost);
  context_.Barrier(commands, kCompute | kTransfer, kTransfer);
  RecordCopies(context_, commands, placement.Downloads());
  context_.Barrier(commands, kTransfer, kHost);
}

std::vector<VkDescriptorBufferInfo> Recording::BindingsOf(const Plan& plan,
                                                          const Placement& placement,
                                                          size_t step) const {
  std::vector<VkDescriptorBufferInfo> bindings;
  const auto bind = [&](Region region, Binding part) {
    bindings.push_back({BufferOf(region), static_cast<VkDeviceSize>(region.offset + part.offset),
                        static_cast<VkDeviceSize>(part.bytes)});
  };
  const Program::Launch& launch = program_.launches[step];
  const std::vector<Region> arguments = placement.ArgumentsOf(step);
  bind(placement.ScalarsOf(step), {.bytes = ScalarBytes(plan.launches[step])});
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    bind(arguments[i], BindingOf(launch, i, plan.buffer_bytes[launch.buffers[i]]));
  }
  if (!launch.errors.empty()) bind(arguments.back(), {.bytes = kBindingGrain});
  return bindings;
}

VkDescriptorSet Recording::MakeSet(const Program::Launch& launch,
                                   std::span<const VkDescriptorBufferInfo> bindings) const {
  const VkDescriptorSetAllocateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                         .descriptorPool = descriptors_.get(),
                                         .descriptorSetCount = 1,
                                         .pSetLayouts = &pipelines_.LayoutOf(launch).set.get()};
  VkDescriptorSet set = VK_NULL_HANDLE;
  Check(context_.vk().vkAllocateDescriptorSets(context_.device(), &info, &set),
        "recording commands");
  std::vector<VkWriteDescriptorSet> writes;
  for (uint32_t i = 0; i < bindings.size(); ++i) {
    writes.push_back({.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                      .dstSet = set,
                      .dstBinding = i,
                      .descriptorCount = 1,
                      .descriptorType = Pipelines::TypeOf(i),
                      .pBufferInfo = &bindings[i]});
  }
  context_.vk().vkUpdateDescriptorSets(context_.device(), writes.size(), writes.data(), 0, nullptr);
  return set;
}

absl::Duration Recording::Run(Watchdog& watchdog, std::span<absl::Duration> step_times) {
  const absl::Duration start = MonotonicTime();
  context_.Run(batches_, [&] { watchdog.Check(); });
  return stopwatch_.works() ? ReadTimes(step_times) : MonotonicTime() - start;
}

absl::Duration Recording::ReadTimes(std::span<absl::Duration> step_times) {
  stopwatch_.Read();
  if (!profiles_) return stopwatch_.Lap(0);
  absl::Duration total;
  for (size_t step = 0, mark = 0; step < sets_.size(); ++step) {
    step_times[step] =
        sets_[step] == VK_NULL_HANDLE ? absl::ZeroDuration() : stopwatch_.Lap(mark++);
    total += step_times[step];
  }
  return total;
}

}  // namespace ferry::vulkan
