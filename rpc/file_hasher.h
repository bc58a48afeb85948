// Hashes a file on another thread while it is being written, as hashing takes as long as receiving.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

#include "common/file.h"
#include "common/hash.h"

namespace ferry {

// It reads rather than maps, as a mapped file that shrinks or has a bad sector kills the process.
class FileHasher {
 public:
  // `file` must outlive it.
  explicit FileHasher(const FileDescriptor& file) : file_(file) {}

  // The file's first `bytes` will not change.
  void Reach(int64_t bytes);
  // The SHA-256 of the first `bytes`, or nothing if they cannot be read. Call it once.
  std::string Finish(int64_t bytes);

 private:
  void Follow(const std::stop_token& stop);
  bool HashNext(int64_t end);

  const FileDescriptor& file_;
  // These three are the thread's while it runs.
  Sha256Stream stream_;
  std::string buffer_;
  int64_t hashed_ = 0;

  std::mutex mutex_;
  std::condition_variable_any reached_more_;
  int64_t reached_ = 0;
  std::jthread thread_;
};

}  // namespace ferry
