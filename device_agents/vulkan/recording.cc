#include "device_agents/vulkan/recording.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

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
  for (const Program::Launch& launch : program.launches) storage_buffers += StorageBindings(launch);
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
std::vector<Access> AccessesOf(const Program::Launch& launch,
                               std::span<const VkDescriptorBufferInfo> bindings) {
  std::vector<Access> accesses;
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

Recording::Recording(const Resources& resources, const Plan& plan, RunLayout layout, bool profiles)
    : resources_(resources),
      context_(resources.context),
      input_dims_(plan.input_dims),
      layout_(std::move(layout)),
      profiles_(profiles),
      stopwatch_(context_, profiles ? plan.launches.size() + 1 : 2),
      descriptors_(MakeDescriptorPool(context_, resources.program)),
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
      if (&batch == &batches.front()) RecordStart(commands);
      for (const Dispatch& dispatch : batch) RecordDispatch(commands, plan, dispatch, hazards);
      if (&batch == &batches.back()) RecordEnd(commands);
    }));
  }
}

Region Recording::Bound(size_t slot) const {
  const RunLayout::Slot& what = layout_.slots[slot];
  if (what.on_device) return resources_.device.At(layout_.device.places[slot]);
  return what.sent || what.returned ? OnHost(slot) : resources_.weights.At(slot);
}

void Recording::RecordStart(VkCommandBuffer commands) {
  // For the upload of the weights, and for the last run, which used the same arena.
  context_.Barrier(commands, kCompute | kTransfer, kCompute | kTransfer);
  if (!context_.adapter().shares_memory) {
    for (size_t i = 0; i < layout_.slots.size(); ++i) {
      if (layout_.slots[i].sent) RecordCopy(commands, OnHost(i), Bound(i), layout_.slots[i].bytes);
    }
    context_.Barrier(commands, kTransfer, kCompute);
  }
  stopwatch_.Mark(commands);
}

void Recording::RecordDispatch(VkCommandBuffer commands, const Plan& plan, const Dispatch& dispatch,
                               HazardTracker& hazards) {
  const VolkDeviceTable& vk = context_.vk();
  const Program::Launch& launch = resources_.program.launches[dispatch.step];
  VkDescriptorSet& set = sets_[dispatch.step];
  bool waits = true;
  if (dispatch.first_task == 0) {
    const std::vector<VkDescriptorBufferInfo> bindings = BindingsOf(plan, dispatch.step);
    set = MakeSet(launch, bindings);
    waits = profiles_ || hazards.NeedsBarrier(AccessesOf(launch, bindings));
  }
  // Tasks are independent, but validation sees only that the dispatches of one launch write the
  // same binding. Each of them fills the device, so to wait between them costs next to nothing.
  if (waits) context_.Barrier(commands, kCompute, kCompute);

  const VkPipelineLayout layout = resources_.pipelines.LayoutOf(launch).pipeline.get();
  const ShaderConstants constants{.first_task = static_cast<int32_t>(dispatch.first_task)};
  vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                       resources_.pipelines.PipelineOf(launch));
  vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                             nullptr);
  vk.vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(constants),
                        &constants);
  vk.vkCmdDispatch(commands, dispatch.tasks, 1, 1);
  const bool last = dispatch.first_task + dispatch.tasks == plan.launches[dispatch.step].tasks;
  if (profiles_ && last) stopwatch_.Mark(commands);
}

void Recording::RecordEnd(VkCommandBuffer commands) {
  if (!profiles_) stopwatch_.Mark(commands);
  if (context_.adapter().shares_memory) return context_.Barrier(commands, kCompute, kHost);
  context_.Barrier(commands, kCompute | kTransfer, kTransfer);
  for (size_t i = 0; i < layout_.slots.size(); ++i) {
    const RunLayout::Slot& slot = layout_.slots[i];
    if (slot.returned) RecordCopy(commands, Bound(i), OnHost(i), slot.bytes);
  }
  context_.Barrier(commands, kTransfer, kHost);
}

void Recording::RecordCopy(VkCommandBuffer commands, Region from, Region to, int64_t bytes) const {
  if (bytes == 0) return;
  const VkBufferCopy copy{static_cast<VkDeviceSize>(from.offset),
                          static_cast<VkDeviceSize>(to.offset), static_cast<VkDeviceSize>(bytes)};
  context_.vk().vkCmdCopyBuffer(commands, from.buffer, to.buffer, 1, &copy);
}

std::vector<VkDescriptorBufferInfo> Recording::BindingsOf(const Plan& plan, size_t step) const {
  std::vector<VkDescriptorBufferInfo> bindings;
  const auto bind = [&](size_t slot, Binding part) {
    const Region region = Bound(slot);
    bindings.push_back({region.buffer, static_cast<VkDeviceSize>(region.offset + part.offset),
                        static_cast<VkDeviceSize>(part.bytes)});
  };
  const Program::Launch& launch = resources_.program.launches[step];
  const RunLayout::Launch& offsets = layout_.launches[step];
  bind(layout_.scalars_slot(), {offsets.scalars, ScalarBytes(plan.launches[step])});
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    bind(launch.buffers[i], BindingOf(launch, i, plan.buffer_bytes[launch.buffers[i]]));
  }
  if (!launch.errors.empty()) bind(layout_.errors_slot(), {offsets.error_word, kBindingGrain});
  return bindings;
}

VkDescriptorSet Recording::MakeSet(const Program::Launch& launch,
                                   std::span<const VkDescriptorBufferInfo> bindings) const {
  const VkDescriptorSetAllocateInfo info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
      .descriptorPool = descriptors_.get(),
      .descriptorSetCount = 1,
      .pSetLayouts = &resources_.pipelines.LayoutOf(launch).set.get()};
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

absl::Duration Recording::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                              Watchdog& watchdog, std::span<absl::Duration> step_times) {
  Send(inputs);
  const absl::Duration start = MonotonicTime();
  context_.Run(batches_, [&] { watchdog.Check(); });
  const absl::Duration time = stopwatch_.works() ? ReadTimes(step_times) : MonotonicTime() - start;
  ReportErrors();
  Receive(outputs);
  return time;
}

void Recording::Send(std::span<const Tensor> inputs) const {
  const std::vector<Program::Buffer>& buffers = resources_.program.buffers;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!layout_.slots[i].sent) continue;
    std::copy_n(inputs[buffers[i].index].bytes().data(), layout_.slots[i].bytes, OnHost(i).data);
  }
  std::ranges::copy(std::as_bytes(std::span(layout_.scalars)), OnHost(layout_.scalars_slot()).data);
  std::memset(OnHost(layout_.errors_slot()).data, 0, layout_.slots[layout_.errors_slot()].bytes);
}

void Recording::ReportErrors() const {
  const std::byte* words = OnHost(layout_.errors_slot()).data;
  for (size_t step = 0; step < layout_.launches.size(); ++step) {
    const Program::Launch& launch = resources_.program.launches[step];
    if (launch.errors.empty()) continue;
    uint32_t word = 0;
    std::memcpy(&word, words + layout_.launches[step].error_word, sizeof(word));
    if (word != 0) launch.Report(word);
  }
}

void Recording::Receive(std::span<Tensor> outputs) const {
  const std::vector<Program::Buffer>& buffers = resources_.program.buffers;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!layout_.slots[i].returned) continue;
    std::copy_n(OnHost(i).data, layout_.slots[i].bytes, outputs[buffers[i].index].mutable_data());
  }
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
