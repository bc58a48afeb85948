#include "rpc/file_hasher.h"

#include <unistd.h>

#include <algorithm>

namespace ferry {
namespace {

// It stays in a core's cache.
constexpr int64_t kBufferBytes = 128 << 10;

}  // namespace

void FileHasher::Reach(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  reached_ = bytes;
  reached_more_.notify_one();
  if (!thread_.joinable()) thread_ = std::jthread([this](const auto& stop) { Follow(stop); });
}

void FileHasher::Follow(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (reached_more_.wait(lock, stop, [&] { return reached_ > hashed_; }) &&
         !stop.stop_requested()) {
    const int64_t end = reached_;
    lock.unlock();
    if (!HashNext(end)) return;
    lock.lock();
  }
}

bool FileHasher::HashNext(int64_t end) {
  buffer_.resize(std::min(kBufferBytes, end - hashed_));
  const ssize_t count = pread(file_.get(), buffer_.data(), buffer_.size(), hashed_);
  if (count <= 0) return false;
  stream_.Add({buffer_.data(), static_cast<size_t>(count)});
  hashed_ += count;
  return true;
}

std::string FileHasher::Finish(int64_t bytes) {
  thread_ = {};
  while (hashed_ < bytes) {
    if (!HashNext(bytes)) return "";
  }
  return stream_.Finish();
}

}  // namespace ferry
