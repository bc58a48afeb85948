// A server's store of code and weights on disk: files named by their hashes, under a cap on their
// total size. Functions here throw Error.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/file.h"
#include "common/module.h"
#include "rpc/protocol.h"

namespace ferry {

// Safe to use from several threads. A file is hashed before its first use by this process, and
// again whenever it has changed; one that is damaged counts as missing. So no write needs to wait
// for the disk. What arrived of an upload that was cut short is kept, and evicted like any blob.
class BlobCache {
 public:
  class Lease;

  // What set the folder and the capacity, for errors to name.
  struct Flags {
    const char* folder;
    const char* capacity;
  };

  // Takes the first folder `directory`/blobs-N that no other process is using, and what it holds.
  BlobCache(const std::filesystem::path& directory, int64_t capacity_bytes,
            Flags flags = {"--cache-dir", "--cache-size"});

  // Keeps `blobs` from eviction while the result lives, and makes room for the missing ones by
  // evicting the least recently used. Waits while another lease is storing one of them. The result
  // must not outlive the cache.
  std::unique_ptr<Lease> Reserve(std::span<const proto::BlobInfo> blobs, const WaitCheck& check);

  // Of all its files, and the room that is kept for uploads.
  int64_t UsedBytes();
  int64_t capacity_bytes() const { return capacity_bytes_; }

 private:
  // What any change to a file changes.
  struct Stamp {
    int64_t bytes = 0;
    int64_t modified_ns = 0;
    int64_t changed_ns = 0;
    friend bool operator==(const Stamp&, const Stamp&) = default;
  };
  struct Entry {
    int64_t bytes = 0;
    // Room is kept for it, and a lease is to store it.
    bool awaited = false;
    // Also the file's modification time, which is how the order survives a restart.
    int64_t last_use_ns = 0;
    // The file as it was when its contents were last known to be right.
    std::optional<Stamp> verified;
  };
  // From hash to size.
  using Sizes = std::map<std::string, int64_t>;

  void LockFolder(const std::filesystem::path& directory);
  std::string Path(const std::string& hash) const { return folder_ / hash; }
  std::optional<Stamp> StampOf(const std::string& hash) const;
  Sizes CheckedSizes(std::span<const proto::BlobInfo> blobs) const;
  void DropIfDamaged(const std::string& hash);
  void CheckDisk(const absl::Status& status) const;

  // These need the mutex.
  void MakeRoom(const Sizes& wanted);
  void MarkUsed(const std::string& hash);
  void Remove(const std::string& hash);

  const int64_t capacity_bytes_;
  const Flags flags_;
  std::filesystem::path folder_;
  FileDescriptor folder_lock_;

  std::mutex mutex_;
  std::condition_variable no_longer_awaited_;
  // By the names of files.
  std::map<std::string, Entry> entries_;
  // How many leases hold each hash that any does.
  std::map<std::string, int> holders_;
};

// For one thread.
class BlobCache::Lease {
 public:
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // The positions, among the blobs reserved, of those to Store(). Equal blobs are listed once.
  const std::vector<uint32_t>& missing() const { return missing_; }
  // The bytes at the start of such a blob that an earlier upload left.
  int64_t Kept(const proto::BlobInfo& blob) const;
  // Calls `next_chunk` until it has had all of the blob from `offset`, which is 0 or Kept().
  // Contents that do not have the blob's hash are refused, and leave no file.
  void Store(const proto::BlobInfo& blob, const std::function<std::string_view()>& next_chunk,
             int64_t offset = 0);
  // Read-only.
  FileDescriptor Open(const proto::BlobInfo& blob) const;
  // The manifest's blobs must all be held, and stored. They stay valid after the lease has ended.
  Module Map(const proto::Manifest& manifest) const;

 private:
  friend class BlobCache;
  explicit Lease(BlobCache& cache) : cache_(cache) {}

  BlobCache& cache_;
  std::vector<std::string> held_;
  std::vector<std::string> awaited_;
  std::vector<uint32_t> missing_;
};

}  // namespace ferry
