#include "device_agents/vulkan/stopwatch.h"

namespace ferry::vulkan {

Stopwatch::Stopwatch(const Context& context, uint32_t max_marks)
    : context_(context), max_marks_(max_marks) {
  if (!works()) return;
  queries_ = context.Create(context.vk().vkCreateQueryPool, context.vk().vkDestroyQueryPool,
                            {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                             .queryCount = max_marks},
                            "recording commands");
}

void Stopwatch::Mark(VkCommandBuffer commands) {
  if (!works()) return;
  if (ticks_.empty()) context_.vk().vkCmdResetQueryPool(commands, queries_.get(), 0, max_marks_);
  context_.vk().vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries_.get(),
                                    ticks_.size());
  ticks_.emplace_back();
}

void Stopwatch::Read() {
  Check(context_.vk().vkGetQueryPoolResults(
            context_.device(), queries_.get(), 0, ticks_.size(), ticks_.size() * sizeof(uint64_t),
            ticks_.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "reading timestamps");
}

absl::Duration Stopwatch::Lap(size_t mark) const {
  // The counter wraps at its valid bits.
  const uint64_t mask = UINT64_MAX >> (64 - context_.adapter().timestamp_bits);
  const uint64_t ticks = (ticks_[mark + 1] - ticks_[mark]) & mask;
  return absl::Nanoseconds(static_cast<double>(ticks) * context_.adapter().nanoseconds_per_tick);
}

}  // namespace ferry::vulkan
