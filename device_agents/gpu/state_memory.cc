#include "device_agents/gpu/state_memory.h"

#include <algorithm>

#include "device_agents/gpu/staging.h"

namespace ferry {

StateMemory::StateMemory(const GpuAdapter& adapter, GpuDriver& driver, size_t links)
    : adapter_(adapter), driver_(driver), written_(links) {
  const MemoryPool empty(adapter, driver,
                         adapter.shares_memory ? MemoryUse::kExchange : MemoryUse::kDevice);
  for (std::vector<MemoryPool>& pools : pools_) pools = std::vector(links, empty);
}

void StateMemory::Write(size_t link, const Bytes& contents) {
  MemoryPool& pool = pools_[side_][link];
  Grow(pool, std::ssize(contents));
  if (adapter_.shares_memory) {
    std::copy_n(contents.data(), contents.size(), pool.At({}).data);
  } else {
    Staging staging(adapter_, driver_, pool.bytes());
    staging.Upload(contents, pool.At({}));
    staging.Flush();
  }
  written_[link] = true;
}

void StateMemory::Read(size_t link, Bytes& contents) {
  const MemoryPool& pool = pools_[side_][link];
  if (adapter_.shares_memory) {
    std::copy_n(pool.At({}).data, contents.size(), contents.mutable_data());
  } else {
    Staging(adapter_, driver_, pool.bytes()).Download(pool.At({}), contents);
  }
}

void StateMemory::Reserve(const Program::Buffer& buffer, int64_t bytes) {
  Grow(pools_[SideOf(buffer)][*buffer.link], bytes);
}

int64_t StateMemory::bytes() const {
  int64_t total = 0;
  for (const std::vector<MemoryPool>& pools : pools_) {
    for (const MemoryPool& pool : pools) total += pool.bytes();
  }
  return total;
}

void StateMemory::Grow(MemoryPool& pool, int64_t bytes) {
  // An empty buffer must have something to bind.
  const BlockLayout layout =
      LayOutBlocks({{.bytes = std::max<int64_t>(bytes, 1)}}, adapter_.max_allocation_bytes);
  if (pool.Holds(layout)) return;
  ++generation_;
  pool.Grow(layout);
}

}  // namespace ferry
