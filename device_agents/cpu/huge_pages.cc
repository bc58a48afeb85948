#include "device_agents/cpu/huge_pages.h"

#include <sys/mman.h>

#include <memory>

#include "common/host_limits.h"
#include "common/status.h"
#include "device_agents/runtime/arena.h"

namespace ferry {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

// Asking the system takes longer than a run that needs less than this.
constexpr int64_t kAlwaysAvailable = int64_t{16} << 20;

}  // namespace

Bytes AllocateHugePages(int64_t bytes) {
  // The first level of the TLB covers this much in small pages.
  if (bytes <= kHugePage / 8) return Bytes::Allocate(bytes);

  // The spare page leaves room to align the start. What is never touched takes no memory.
  const size_t whole_pages = AlignBytes(bytes, kHugePage);
  const size_t mapped = whole_pages + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("out of memory: cannot allocate %d bytes", bytes));
  }
  const std::shared_ptr<void> owner(start, [mapped](void* memory) { munmap(memory, mapped); });
  size_t space = mapped;
  std::align(kHugePage, whole_pages, start, space);
  madvise(start, whole_pages, MADV_HUGEPAGE);
  return {start, static_cast<size_t>(bytes), owner};
}

void RequireMemory(int64_t needed, int64_t reusable, const char* purpose) {
  if (needed - reusable <= kAlwaysAvailable) return;
  const std::optional<int64_t> available = AvailableMemory();
  if (!available || needed - reusable <= *available) return;
  throw Error(absl::StatusCode::kResourceExhausted,
              absl::StrFormat("out of memory: %d bytes are needed for %s, but %d are available on "
                              "the device",
                              needed, purpose, *available + reusable));
}

}  // namespace ferry
