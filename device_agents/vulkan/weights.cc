#include "device_agents/vulkan/weights.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "device_agents/runtime/host_memory.h"

namespace ferry::vulkan {
namespace {

constexpr int64_t kStagingBytes = int64_t{16} << 20;

// Copies into memory that the host cannot reach, through a small buffer that it can.
class Uploader {
 public:
  Uploader(const Context& context, int64_t total_bytes)
      : context_(context), staging_(context, MemoryPool::Use::kExchange) {
    staging_.Grow({.block_bytes = {std::min(total_bytes, kStagingBytes)}});
  }

  void Copy(const Bytes& source, Region destination) {
    for (size_t done = 0; done < source.size();) {
      if (filled_ == staging_.bytes()) Flush();
      const size_t bytes = std::min<size_t>(source.size() - done, staging_.bytes() - filled_);
      CopyBlob(source.Slice(done, bytes), staging_.At({.offset = filled_}).data);
      const VkBufferCopy copy{.srcOffset = static_cast<VkDeviceSize>(filled_),
                              .dstOffset = static_cast<VkDeviceSize>(destination.offset + done),
                              .size = bytes};
      pending_.emplace_back(destination.buffer, copy);
      filled_ += AlignBytes(static_cast<int64_t>(bytes), kGpuAlignment);
      done += bytes;
    }
  }

  // Every run starts with the barrier that its kernels need after this.
  void Flush() {
    const Owned<VkCommandPool> pool = context_.MakeCommandPool();
    const VkCommandBuffer batch = context_.Record(pool.get(), [&](VkCommandBuffer commands) {
      for (const auto& [destination, copy] : pending_) {
        context_.vk().vkCmdCopyBuffer(commands, staging_.At({}).buffer, destination, 1, &copy);
      }
    });
    context_.Run({&batch, 1}, [] {});
    pending_.clear();
    filled_ = 0;
  }

 private:
  const Context& context_;
  MemoryPool staging_;
  int64_t filled_ = 0;
  std::vector<std::pair<VkBuffer, VkBufferCopy>> pending_;
};

}  // namespace

Weights::Weights(const Context& context, const Program& program, std::span<const Bytes> blobs)
    : pool_(context,
            context.adapter().shares_memory ? MemoryPool::Use::kUpload : MemoryPool::Use::kDevice) {
  std::vector<ArenaBuffer> sizes(program.buffers.size());
  std::vector<std::pair<uint32_t, Bytes>> constants;
  for (uint32_t i = 0; i < program.buffers.size(); ++i) {
    const Program::Buffer& buffer = program.buffers[i];
    if (buffer.kind != Program::Buffer::Kind::kConstant || !buffer.lifetime) continue;
    const int64_t bytes = *program.sizes[buffer.bytes].constant();
    constants.emplace_back(i, blobs[buffer.index].Slice(buffer.offset, bytes));
    // An empty buffer must have something to bind.
    sizes[i].bytes = std::max<int64_t>(bytes, 1);
  }
  layout_ = LayOutBlocks(std::move(sizes), context.adapter().max_allocation_bytes);
  pool_.Grow(layout_);

  if (context.adapter().shares_memory) {
    for (const auto& [buffer, contents] : constants) CopyBlob(contents, At(buffer).data);
  } else if (!constants.empty()) {
    Uploader uploader(context, pool_.bytes());
    for (const auto& [buffer, contents] : constants) uploader.Copy(contents, At(buffer));
    uploader.Flush();
  }
}

}  // namespace ferry::vulkan
