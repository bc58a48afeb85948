#include "device_agents/vulkan/memory.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

namespace ferry::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// The types that would serve, the best first. Drivers list the faster of two like types first.
std::vector<uint32_t> MemoryTypes(const Adapter& adapter, MemoryUse use,
                                  const VkMemoryRequirements& needs) {
  // A discrete GPU that worked across its bus would be too slow to be of use.
  const VkMemoryPropertyFlags for_device = adapter.shares_memory ? 0 : kLocal;
  const VkMemoryPropertyFlags required = use == MemoryUse::kDevice ? for_device : kMapped;
  const VkMemoryPropertyFlags preferred = use == MemoryUse::kExchange ? kCached : kLocal;
  std::vector<uint32_t> types;
  for (uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
    const VkMemoryType& type = adapter.memory.memoryTypes[i];
    // Any other property needs a feature that is not enabled.
    const bool plain = (type.propertyFlags & ~(kLocal | kCached | kMapped)) == 0;
    if (plain && (needs.memoryTypeBits >> i & 1) && (type.propertyFlags & required) == required &&
        needs.size <= adapter.memory.memoryHeaps[type.heapIndex].size) {
      types.push_back(i);
    }
  }
  std::ranges::stable_partition(
      types, [&](uint32_t i) { return adapter.memory.memoryTypes[i].propertyFlags & preferred; });
  return types;
}

Owned<VkDeviceMemory> TakeMemory(const Context& context, MemoryUse use,
                                 const VkMemoryRequirements& needs) {
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : MemoryTypes(context.adapter(), use, needs)) {
    const VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .allocationSize = needs.size,
                                    .memoryTypeIndex = type};
    result = context.vk().vkAllocateMemory(context.device(), &info, nullptr, &memory);
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) break;
  }
  Check(result, absl::StrFormat("taking %d bytes", needs.size).c_str());
  return {context.device(), memory, context.vk().vkFreeMemory};
}

struct Block {
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
};

}  // namespace

Allocation AllocateBuffer(const Context& context, MemoryUse use, int64_t bytes) {
  const VolkDeviceTable& vk = context.vk();
  const auto block = std::make_shared<Block>();
  block->buffer = context.Create(
      vk.vkCreateBuffer, vk.vkDestroyBuffer,
      {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
       .size = static_cast<VkDeviceSize>(bytes),
       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT},
      "taking memory");
  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(context.device(), block->buffer.get(), &needs);
  block->memory = TakeMemory(context, use, needs);
  Check(vk.vkBindBufferMemory(context.device(), block->buffer.get(), block->memory.get(), 0),
        "taking memory");
  void* data = nullptr;
  if (use != MemoryUse::kDevice) {
    Check(vk.vkMapMemory(context.device(), block->memory.get(), 0, VK_WHOLE_SIZE, 0, &data),
          "mapping memory");
  }
  return {{.allocation = std::bit_cast<uint64_t>(block->buffer.get()),
           .data = static_cast<std::byte*>(data)},
          block};
}

void RecordCopies(const Context& context, VkCommandBuffer commands,
                  std::span<const Transfer> transfers) {
  for (const auto& [from, to, bytes] : transfers) {
    const VkBufferCopy copy{static_cast<VkDeviceSize>(from.offset),
                            static_cast<VkDeviceSize>(to.offset), static_cast<VkDeviceSize>(bytes)};
    context.vk().vkCmdCopyBuffer(commands, BufferOf(from), BufferOf(to), 1, &copy);
  }
}

}  // namespace ferry::vulkan
