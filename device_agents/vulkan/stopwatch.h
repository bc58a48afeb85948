// Timing by the device's own clock.

#pragma once

#include <volk.h>

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "device_agents/vulkan/context.h"

namespace ferry::vulkan {

// Marks are numbered from 0 as they are recorded. On a queue with no timestamps it records nothing,
// and has no times to give.
class Stopwatch {
 public:
  Stopwatch(const Context& context, uint32_t max_marks);

  bool works() const { return context_.adapter().timestamp_bits > 0; }

  // Records the time at which all earlier commands have ended.
  void Mark(VkCommandBuffer commands);

  // Fetches the marks of a run that has ended.
  void Read();
  // From one mark to the next.
  absl::Duration Lap(size_t mark) const;

 private:
  const Context& context_;
  uint32_t max_marks_;
  Owned<VkQueryPool> queries_;
  std::vector<uint64_t> ticks_;
};

}  // namespace ferry::vulkan
