#include "common/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/status.h"

namespace ferry {

Bytes::Bytes(const void* data, size_t size, std::shared_ptr<const void> owner, Backing backing)
    : data_(static_cast<const std::byte*>(data)),
      size_(size),
      owner_(std::move(owner)),
      backing_(backing) {}

Bytes Bytes::Allocate(uint64_t size) {
  void* memory = nullptr;
  if (size > kMaxSize || posix_memalign(&memory, kAlignment, std::max<size_t>(size, 1)) != 0) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("out of memory: cannot allocate %d bytes", size));
  }
  return {memory, static_cast<size_t>(size), std::shared_ptr<void>(memory, &std::free)};
}

Bytes Bytes::CopyOf(std::string_view contents) {
  Bytes copy = Allocate(contents.size());
  std::ranges::copy(contents, reinterpret_cast<char*>(copy.mutable_data()));
  return copy;
}

void Bytes::DropPages() const {
  if (backing_ != Backing::kFile) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(data_) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(data_) - into_page, into_page + size_, MADV_DONTNEED);
}

}  // namespace ferry
