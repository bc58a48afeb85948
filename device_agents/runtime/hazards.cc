#include "device_agents/runtime/hazards.h"

#include <algorithm>

namespace ferry {

bool HazardTracker::NeedsBarrier(std::span<const MemoryAccess> launch) {
  const bool needed = std::ranges::any_of(launch, [&](const MemoryAccess& access) {
    return written_.Overlaps(access) || (access.writes && read_.Overlaps(access));
  });
  if (needed) *this = {};
  for (const MemoryAccess& access : launch) (access.writes ? written_ : read_).Add(access);
  return needed;
}

bool HazardTracker::ByteSet::Overlaps(const MemoryAccess& access) const {
  const auto ranges = ranges_.find(access.allocation);
  if (ranges == ranges_.end() || access.begin == access.end) return false;
  const auto next = ranges->second.upper_bound(access.begin);
  return next != ranges->second.end() && next->second < access.end;
}

void HazardTracker::ByteSet::Add(const MemoryAccess& access) {
  if (access.begin == access.end) return;
  std::map<int64_t, int64_t>& ranges = ranges_[access.allocation];
  int64_t begin = access.begin;
  int64_t end = access.end;
  for (auto at = ranges.lower_bound(begin); at != ranges.end() && at->second <= end;) {
    begin = std::min(begin, at->second);
    end = std::max(end, at->first);
    at = ranges.erase(at);
  }
  ranges[end] = begin;
}

}  // namespace ferry
