#include "device_agents/cpu/huge_pages.h"

#include <sys/mman.h>

#include <memory>

#include "common/status.h"
#include "device_agents/runtime/arena.h"

namespace ferry {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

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

}  // namespace ferry
