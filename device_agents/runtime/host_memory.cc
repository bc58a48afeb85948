#include "device_agents/runtime/host_memory.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "common/host_limits.h"
#include "common/status.h"

namespace ferry {
namespace {

// Asking the system takes longer than a run that needs less than this.
constexpr int64_t kAlwaysAvailable = int64_t{16} << 20;

}  // namespace

void RequireMemory(int64_t needed, int64_t reusable, const char* purpose) {
  if (needed > Bytes::kMaxSize) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("%d bytes are needed for %s, too many for the device's 32-bit "
                                "address space; use a 64-bit system",
                                needed, purpose));
  }
  if (needed - reusable <= kAlwaysAvailable) return;
  const std::optional<int64_t> available = AvailableMemory();
  if (!available || needed - reusable <= *available) return;
  throw Error(absl::StatusCode::kResourceExhausted,
              absl::StrFormat("out of memory: %d bytes are needed for %s, but %d are available on "
                              "the device",
                              needed, purpose, *available + reusable));
}

void CopyBlob(const Bytes& blob, std::byte* destination) {
  constexpr size_t kPiece = size_t{8} << 20;
  for (size_t offset = 0; offset < blob.size(); offset += kPiece) {
    const Bytes piece = blob.Slice(offset, std::min(kPiece, blob.size() - offset));
    std::memcpy(destination + offset, piece.data(), piece.size());
    piece.DropPages();
  }
}

}  // namespace ferry
