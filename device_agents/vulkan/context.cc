#include "device_agents/vulkan/context.h"

#include <cstdint>

namespace ferry::vulkan {
namespace {

VkDevice CreateDevice(const Adapter& adapter) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkPhysicalDeviceFeatures features{.shaderFloat64 = adapter.Has(kFloat64Feature)};
  const bool has_dot = adapter.Has(kInt8DotFeature);
  const char* dot_extension = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
  const VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      .shaderIntegerDotProduct = VK_TRUE};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = has_dot ? &dot : nullptr,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = has_dot ? 1U : 0U,
                                .ppEnabledExtensionNames = &dot_extension,
                                .pEnabledFeatures = &features};
  VkDevice device = VK_NULL_HANDLE;
  Check(vkCreateDevice(adapter.handle, &info, nullptr, &device), "opening the device");
  return device;
}

VkAccessFlags WritesOf(VkPipelineStageFlags stages) {
  return (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
         (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
}

VkAccessFlags ReadsOf(VkPipelineStageFlags stages) {
  constexpr VkAccessFlags kShaderReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT;
  return (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? kShaderReads : 0) |
         (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_READ_BIT : 0) |
         (stages & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT : 0);
}

}  // namespace

Context::Context(const Adapter& adapter)
    : adapter_(adapter), device_(CreateDevice(adapter), [this](VkDevice device) {
        vk_.vkDestroyDevice(device, nullptr);
      }) {
  adapter.load_functions(&vk_, device());
  vk_.vkGetDeviceQueue(device(), adapter.queue_family, 0, &queue_);
  for (Owned<VkFence>& fence : fences_) {
    fence = Create(vk_.vkCreateFence, vk_.vkDestroyFence,
                   {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "opening the device");
  }
}

Owned<VkCommandPool> Context::MakeCommandPool() const {
  return Create(vk_.vkCreateCommandPool, vk_.vkDestroyCommandPool,
                {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                 .queueFamilyIndex = adapter_.queue_family},
                "recording commands");
}

VkCommandBuffer Context::Record(VkCommandPool pool,
                                const std::function<void(VkCommandBuffer)>& record) const {
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool,
                                         .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                         .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  Check(vk_.vkAllocateCommandBuffers(device(), &info, &commands), "recording commands");
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  Check(vk_.vkBeginCommandBuffer(commands, &begin), "recording commands");
  record(commands);
  Check(vk_.vkEndCommandBuffer(commands), "recording commands");
  return commands;
}

void Context::Barrier(VkCommandBuffer commands, VkPipelineStageFlags from,
                      VkPipelineStageFlags to) const {
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = WritesOf(from),
                                .dstAccessMask = ReadsOf(to) | WritesOf(to)};
  vk_.vkCmdPipelineBarrier(commands, from, to, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void Context::Run(std::span<const VkCommandBuffer> batches,
                  const std::function<void()>& check) const {
  const auto fence_of = [&](size_t batch) { return &fences_[batch % fences_.size()].get(); };
  const auto submit = [&](size_t batch) {
    const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &batches[batch]};
    Check(vk_.vkResetFences(device(), 1, fence_of(batch)), "running");
    Check(vk_.vkQueueSubmit(queue_, 1, &info, *fence_of(batch)), "running");
  };
  const auto await = [&](size_t batch) {
    Check(vk_.vkWaitForFences(device(), 1, fence_of(batch), VK_TRUE, UINT64_MAX), "running");
    check();
  };
  RunBatches(batches.size(), submit, await,
             [&] { Check(vk_.vkDeviceWaitIdle(device()), "running"); });
}

}  // namespace ferry::vulkan
