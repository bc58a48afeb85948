#include "device_agents/gpu/weights.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "device_agents/runtime/host_memory.h"

namespace ferry {
namespace {

constexpr int64_t kStagingBytes = int64_t{16} << 20;

// Copies into memory that the host cannot reach, through a small buffer that it can.
class Uploader {
 public:
  Uploader(const GpuAdapter& adapter, GpuDriver& driver, int64_t total_bytes)
      : driver_(driver), staging_(adapter, driver, MemoryUse::kExchange) {
    staging_.Grow({.block_bytes = {std::min(
                       {total_bytes, kStagingBytes, adapter.gpu.limits().binding_bytes()})}});
  }

  void Copy(const Bytes& source, Region destination) {
    const auto total = static_cast<int64_t>(source.size());
    for (int64_t done = 0; done < total;) {
      if (filled_ == staging_.bytes()) Flush();
      const int64_t bytes = std::min(total - done, staging_.bytes() - filled_);
      const Region staged = staging_.At({.offset = filled_});
      CopyBlob(source.Slice(done, bytes), staged.data);
      pending_.push_back({staged, destination + done, bytes});
      filled_ += AlignBytes(bytes, kGpuAlignment);
      done += bytes;
    }
  }

  void Flush() {
    driver_.Upload(pending_);
    pending_.clear();
    filled_ = 0;
  }

 private:
  GpuDriver& driver_;
  MemoryPool staging_;
  int64_t filled_ = 0;
  std::vector<Transfer> pending_;
};

}  // namespace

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
    Uploader uploader(adapter, driver, pool_.bytes());
    for (const auto& [buffer, contents] : constants) uploader.Copy(contents, At(buffer));
    uploader.Flush();
  }
}

}  // namespace ferry
