#include "device_agents/vulkan/memory.h"

#include <algorithm>
#include <string>

#include "device_agents/runtime/host_memory.h"

namespace ferry::vulkan {
namespace {

using Use = MemoryPool::Use;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

// The types that would serve, the best first. Drivers list the faster of two like types first.
std::vector<uint32_t> MemoryTypes(const Adapter& adapter, Use use,
                                  const VkMemoryRequirements& needs) {
  // A discrete GPU that worked across its bus would be too slow to be of use.
  const VkMemoryPropertyFlags for_device = adapter.shares_memory ? 0 : kLocal;
  const VkMemoryPropertyFlags required = use == Use::kDevice ? for_device : kMapped;
  const VkMemoryPropertyFlags preferred = use == Use::kExchange ? kCached : kLocal;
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

}  // namespace

bool MemoryPool::Holds(const BlockLayout& layout) const {
  for (size_t i = 0; i < layout.block_bytes.size(); ++i) {
    if (i == blocks_.size() || blocks_[i].bytes < layout.block_bytes[i]) return false;
  }
  return true;
}

void MemoryPool::Grow(const BlockLayout& layout) {
  blocks_.resize(std::max(blocks_.size(), layout.block_bytes.size()));
  if (context_.adapter().shares_memory || use_ != Use::kDevice) {
    int64_t more = 0;
    for (size_t i = 0; i < layout.block_bytes.size(); ++i) {
      more += std::max<int64_t>(layout.block_bytes[i] - blocks_[i].bytes, 0);
    }
    RequireMemory(bytes() + more, bytes(), "the model's buffers");
  }
  for (size_t i = 0; i < layout.block_bytes.size(); ++i) {
    if (blocks_[i].bytes >= layout.block_bytes[i]) continue;
    // The old block and the new one might not fit together.
    blocks_[i] = {};
    blocks_[i] = MakeBlock(layout.block_bytes[i]);
  }
}

Region MemoryPool::At(BlockLayout::Place place) const {
  const Block& block = blocks_[place.block];
  return {block.buffer.get(), place.offset, block.data ? block.data + place.offset : nullptr};
}

int64_t MemoryPool::bytes() const {
  int64_t total = 0;
  for (const Block& block : blocks_) total += block.bytes;
  return total;
}

MemoryPool::Block MemoryPool::MakeBlock(int64_t bytes) const {
  const VolkDeviceTable& vk = context_.vk();
  Block block{.bytes = bytes};
  block.buffer = context_.Create(
      vk.vkCreateBuffer, vk.vkDestroyBuffer,
      {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
       .size = static_cast<VkDeviceSize>(bytes),
       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT},
      "taking memory");
  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(context_.device(), block.buffer.get(), &needs);
  block.memory = Allocate(needs);
  Check(vk.vkBindBufferMemory(context_.device(), block.buffer.get(), block.memory.get(), 0),
        "taking memory");
  if (use_ != Use::kDevice) {
    void* data = nullptr;
    Check(vk.vkMapMemory(context_.device(), block.memory.get(), 0, VK_WHOLE_SIZE, 0, &data),
          "mapping memory");
    block.data = static_cast<std::byte*>(data);
  }
  return block;
}

Owned<VkDeviceMemory> MemoryPool::Allocate(const VkMemoryRequirements& needs) const {
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : MemoryTypes(context_.adapter(), use_, needs)) {
    const VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    .allocationSize = needs.size,
                                    .memoryTypeIndex = type};
    result = context_.vk().vkAllocateMemory(context_.device(), &info, nullptr, &memory);
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) break;
  }
  Check(result, absl::StrFormat("taking %d bytes", needs.size).c_str());
  return {context_.device(), memory, context_.vk().vkFreeMemory};
}

}  // namespace ferry::vulkan
