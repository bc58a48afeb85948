// Shared runs of bytes: the storage behind tensors and a module's blobs.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace ferry {

// A view of memory that keeps the memory alive. Copies share it.
class Bytes {
 public:
  static constexpr size_t kAlignment = 64;
  // The most that one run can have: just under 2 GiB in a 32-bit process.
  static constexpr int64_t kMaxSize = PTRDIFF_MAX;

  // kFile is a read-only mapping of a file, whose pages the system can always read again.
  enum class Backing : uint8_t { kMemory, kFile };

  Bytes() = default;
  // Views `size` bytes at `data`, which stay valid while `owner` lives. With no owner, the caller
  // keeps them valid.
  Bytes(const void* data, size_t size, std::shared_ptr<const void> owner,
        Backing backing = Backing::kMemory);

  // Uninitialised and aligned to kAlignment. Throws Error if there is no such memory.
  static Bytes Allocate(uint64_t size);
  static Bytes CopyOf(std::string_view contents);

  const std::byte* data() const { return data_; }
  // Only for whoever made the memory, before it is shared: a mapped file is read-only.
  std::byte* mutable_data() { return const_cast<std::byte*>(data_); }
  size_t size() const { return size_; }
  std::string_view view() const { return {reinterpret_cast<const char*>(data_), size_}; }

  // The range must lie inside this one.
  Bytes Slice(size_t offset, size_t size) const { return {data_ + offset, size, owner_, backing_}; }

  // If this is a mapped file, stops its pages counting as this process's memory until they are next
  // read. The contents stay as they are.
  void DropPages() const;

 private:
  const std::byte* data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<const void> owner_;
  Backing backing_ = Backing::kMemory;
};

}  // namespace ferry
