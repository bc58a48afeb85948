#include "device_agents/gpu/weights.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "device_agents/gpu/staging.h"
#include "device_agents/runtime/host_memory.h"

namespace ferry {

Weights::Weights(const GpuAdapter& adapter, GpuDriver& driver, const Program& program,
                 std::span<const Bytes> blobs)
    : pool_(adapter, driver, adapter.shares_memory ? MemoryUse::kUpload : MemoryUse::kDevice) {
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
  layout_ = LayOutBlocks(std::move(sizes), adapter.max_allocation_bytes);
  pool_.Grow(layout_);

  if (adapter.shares_memory) {
    for (const auto& [buffer, contents] : constants) CopyBlob(contents, At(buffer).data);
  } else if (!constants.empty()) {
    Staging staging(adapter, driver, pool_.bytes());
    for (const auto& [buffer, contents] : constants) staging.Upload(contents, At(buffer));
    staging.Flush();
  }
}

}  // namespace ferry
