#include "device_agents/gpu/staging.h"

#include <algorithm>

#include "device_agents/runtime/host_memory.h"

namespace ferry {
namespace {

constexpr int64_t kStagingBytes = int64_t{16} << 20;

}  // namespace

Staging::Staging(const GpuAdapter& adapter, GpuDriver& driver, int64_t total_bytes)
    : driver_(driver), buffer_(adapter, driver, MemoryUse::kExchange) {
  buffer_.Grow({.block_bytes = {
                    std::min({total_bytes, kStagingBytes, adapter.gpu.limits().binding_bytes()})}});
}

void Staging::Upload(const Bytes& source, Region destination) {
  const auto total = static_cast<int64_t>(source.size());
  for (int64_t done = 0; done < total;) {
    if (filled_ == buffer_.bytes()) Flush();
    const int64_t bytes = std::min(total - done, buffer_.bytes() - filled_);
    const Region staged = buffer_.At({.offset = filled_});
    CopyBlob(source.Slice(done, bytes), staged.data);
    pending_.push_back({staged, destination + done, bytes});
    filled_ += AlignBytes(bytes, kGpuAlignment);
    done += bytes;
  }
}

void Staging::Flush() {
  driver_.Upload(pending_);
  pending_.clear();
  filled_ = 0;
}

void Staging::Download(Region source, Bytes& destination) {
  const auto total = static_cast<int64_t>(destination.size());
  const Region staged = buffer_.At({});
  for (int64_t done = 0; done < total; done += buffer_.bytes()) {
    const Transfer part{source + done, staged, std::min(total - done, buffer_.bytes())};
    driver_.Download({&part, 1});
    std::copy_n(staged.data, part.bytes, destination.mutable_data() + done);
  }
}

}  // namespace ferry
