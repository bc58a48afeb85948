#include "rpc/blob_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "rpc/file_hasher.h"

namespace ferry {
namespace {

constexpr size_t kHashDigits = 64;

// A hash becomes a file's name, so nothing else may pass for one.
bool IsHash(const std::string& text) {
  return text.size() == kHashDigits &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

int64_t Nanoseconds(timespec time) { return absl::ToUnixNanos(absl::TimeFromTimespec(time)); }

bool FileHasHash(const std::string& path, int64_t bytes, const std::string& hash) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.valid() && FileHasher(file).Finish(bytes) == hash;
}

// The name of a blob's file until it is whole.
std::string PartOf(const std::string& hash) { return hash + ".part"; }

}  // namespace

// A fault of the server's disk, whatever its errno, is not the fault of the client's input.
void BlobCache::CheckDisk(const absl::Status& status) const {
  if (status.ok()) return;
  throw Error(
      absl::StatusCode::kResourceExhausted,
      absl::StrFormat("the server cannot use its cache: %s; check the disk that holds its %s",
                      status.message(), flags_.folder));
}

BlobCache::BlobCache(const std::filesystem::path& directory, int64_t capacity_bytes, Flags flags)
    : capacity_bytes_(capacity_bytes), flags_(flags) {
  LockFolder(directory);
  for (const auto& file : std::filesystem::directory_iterator(folder_)) {
    const std::string name = file.path().filename();
    if (!file.is_regular_file()) continue;
    const std::string hash = name.substr(0, kHashDigits);
    const std::optional<Stamp> stamp = StampOf(name);
    if (stamp && IsHash(hash) && (name == hash || name == PartOf(hash))) {
      entries_[name] = {.bytes = stamp->bytes, .last_use_ns = stamp->modified_ns};
    } else {
      unlink(file.path().c_str());
    }
  }
  MakeRoom({});
}

void BlobCache::LockFolder(const std::filesystem::path& directory) {
  for (int index = 0;; ++index) {
    folder_ = directory / absl::StrFormat("blobs-%d", index);
    std::error_code error;
    // Weights may be private, and what is stored here gets run.
    if (std::filesystem::create_directories(folder_, error)) chmod(folder_.c_str(), S_IRWXU);
    if (!error) {
      folder_lock_ = FileDescriptor(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (folder_lock_.valid() && access(folder_.c_str(), W_OK) == 0 &&
          flock(folder_lock_.get(), LOCK_EX | LOCK_NB) == 0) {
        return;
      }
      if (errno == EWOULDBLOCK) continue;
      error.assign(errno, std::generic_category());
    }
    Fail("cannot keep a cache in \"%s\": %s; choose another folder with %s", directory.string(),
         error.message(), flags_.folder);
  }
}

std::unique_ptr<BlobCache::Lease> BlobCache::Reserve(std::span<const proto::BlobInfo> blobs,
                                                     const WaitCheck& check) {
  const Sizes wanted = CheckedSizes(blobs);
  for (const auto& [hash, bytes] : wanted) {
    check();
    DropIfDamaged(hash);
  }

  // Made before the lock is taken, as its destructor takes it too.
  std::unique_ptr<Lease> lease(new Lease(*this));
  std::unique_lock lock(mutex_);
  const auto awaited = [&](const proto::BlobInfo& blob) {
    const auto entry = entries_.find(blob.hash());
    return entry != entries_.end() && entry->second.awaited;
  };
  while (std::ranges::any_of(blobs, awaited)) {
    check();
    no_longer_awaited_.wait_for(lock, absl::ToChronoMilliseconds(kCheckInterval));
  }

  MakeRoom(wanted);
  for (uint32_t index = 0; index < blobs.size(); ++index) {
    const std::string& hash = blobs[index].hash();
    ++holders_[hash];
    lease->held_.push_back(hash);
    if (entries_.try_emplace(hash, Entry{.bytes = wanted.at(hash), .awaited = true}).second) {
      entries_.erase(PartOf(hash));
      lease->awaited_.push_back(hash);
      lease->missing_.push_back(index);
    }
  }
  return lease;
}

int64_t BlobCache::UsedBytes() {
  const std::scoped_lock lock(mutex_);
  int64_t used = 0;
  for (const auto& [name, entry] : entries_) used += entry.bytes;
  return used;
}

std::optional<BlobCache::Stamp> BlobCache::StampOf(const std::string& hash) const {
  struct stat status{};
  if (stat(Path(hash).c_str(), &status) != 0) return std::nullopt;
  return Stamp{status.st_size, Nanoseconds(status.st_mtim), Nanoseconds(status.st_ctim)};
}

BlobCache::Sizes BlobCache::CheckedSizes(std::span<const proto::BlobInfo> blobs) const {
  Sizes sizes;
  uint64_t total = 0;
  for (const proto::BlobInfo& blob : blobs) {
    if (!IsHash(blob.hash())) {
      Fail("the module names a blob \"%s\", which is not a SHA-256 hash; compile it again",
           absl::CHexEscape(blob.hash().substr(0, kHashDigits)));
    }
    const auto [known, added] = sizes.try_emplace(blob.hash(), blob.bytes());
    if (known->second != static_cast<int64_t>(blob.bytes())) {
      Fail("the module gives blob %s two sizes; compile it again", blob.hash());
    }
    if (added && __builtin_add_overflow(total, blob.bytes(), &total)) total = UINT64_MAX;
  }
  if (std::cmp_greater(total, capacity_bytes_)) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("the module needs %d bytes, but the server's cache holds %d; "
                                "restart the server with a larger %s",
                                total, capacity_bytes_, flags_.capacity));
  }
  return sizes;
}

void BlobCache::DropIfDamaged(const std::string& hash) {
  std::unique_lock lock(mutex_);
  const auto unverified = [&] {
    const auto entry = entries_.find(hash);
    return entry != entries_.end() && !entry->second.awaited &&
           (!entry->second.verified || entry->second.verified != StampOf(hash));
  };
  while (unverified()) {
    const std::optional<Stamp> stamp = StampOf(hash);
    lock.unlock();
    const bool intact = stamp && FileHasHash(Path(hash), stamp->bytes, hash);
    lock.lock();
    if (!unverified() || StampOf(hash) != stamp) continue;
    if (intact) {
      entries_[hash].bytes = stamp->bytes;
      entries_[hash].verified = stamp;
    } else {
      Remove(hash);
    }
  }
}

void BlobCache::MakeRoom(const Sizes& wanted) {
  int64_t needed = 0;
  for (const auto& [hash, bytes] : wanted) needed += bytes;
  int64_t held = 0;
  int64_t idle = 0;
  std::vector<std::pair<int64_t, std::string>> by_age;
  for (const auto& [hash, entry] : entries_) {
    if (const auto blob = wanted.find(hash); blob != wanted.end()) {
      if (blob->second == entry.bytes) continue;
      Fail("the module gives blob %s %d bytes, but it has %d; compile it again", hash, blob->second,
           entry.bytes);
    } else if (wanted.contains(hash.substr(0, kHashDigits))) {
      // A part, whose room is within that of its blob.
      continue;
    } else if (holders_.contains(hash)) {
      held += entry.bytes;
    } else {
      idle += entry.bytes;
      by_age.emplace_back(entry.last_use_ns, hash);
    }
  }
  if (needed > capacity_bytes_ - held) {
    throw Error(absl::StatusCode::kResourceExhausted,
                absl::StrFormat("the module needs %d bytes of the server's cache, but other "
                                "sessions are using %d of its %d; try again when they end, or "
                                "restart the server with a larger %s",
                                needed, held, capacity_bytes_, flags_.capacity));
  }
  std::ranges::sort(by_age);
  for (const auto& [last_use, hash] : by_age) {
    if (idle <= capacity_bytes_ - held - needed) break;
    idle -= entries_.at(hash).bytes;
    Remove(hash);
  }
}

void BlobCache::MarkUsed(const std::string& hash) {
  Entry& entry = entries_.at(hash);
  const bool unchanged = entry.verified == StampOf(hash);
  const absl::Time now = absl::Now();
  const std::array<timespec, 2> times = {absl::ToTimespec(now), absl::ToTimespec(now)};
  utimensat(AT_FDCWD, Path(hash).c_str(), times.data(), 0);
  entry.last_use_ns = absl::ToUnixNanos(now);
  entry.verified = unchanged ? StampOf(hash) : std::nullopt;
}

void BlobCache::Remove(const std::string& hash) {
  unlink(Path(hash).c_str());
  entries_.erase(hash);
}

BlobCache::Lease::~Lease() {
  const std::scoped_lock lock(cache_.mutex_);
  for (const std::string& hash : awaited_) {
    cache_.entries_.erase(hash);
    if (const std::optional<Stamp> part = cache_.StampOf(PartOf(hash))) {
      cache_.entries_[PartOf(hash)] = {.bytes = part->bytes, .last_use_ns = part->modified_ns};
    }
  }
  for (const std::string& hash : held_) {
    if (--cache_.holders_[hash] > 0) continue;
    cache_.holders_.erase(hash);
    // A blob is in use for as long as it is held.
    if (cache_.entries_.contains(hash)) cache_.MarkUsed(hash);
  }
  cache_.no_longer_awaited_.notify_all();
}

int64_t BlobCache::Lease::Kept(const proto::BlobInfo& blob) const {
  const std::optional<Stamp> part = cache_.StampOf(PartOf(blob.hash()));
  return part && std::cmp_less(part->bytes, blob.bytes()) ? part->bytes : 0;
}

void BlobCache::Lease::Store(const proto::BlobInfo& blob,
                             const std::function<std::string_view()>& next_chunk, int64_t offset) {
  const std::string part = cache_.Path(PartOf(blob.hash()));
  const auto check_errno = [&](bool ok) {
    if (!ok) cache_.CheckDisk(SystemError(errno, "cannot write " + part));
  };
  // Only a sender that stops leaves a part that is worth keeping.
  bool awaits_sender = false;
  const absl::Cleanup remove = [&] {
    if (!awaits_sender || Kept(blob) == 0) unlink(part.c_str());
  };
  const FileDescriptor file(
      open(part.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  check_errno(file.valid() && ftruncate(file.get(), offset) == 0);
  FileHasher hasher(file);
  const auto bytes = static_cast<int64_t>(blob.bytes());
  for (int64_t written = offset; written < bytes;) {
    if (written > 0) hasher.Reach(written);
    awaits_sender = true;
    const std::string_view chunk = next_chunk();
    awaits_sender = false;
    CheckChunk(chunk, bytes - written);
    cache_.CheckDisk(WriteAll(file, chunk, part));
    written += std::ssize(chunk);
  }
  if (hasher.Finish(bytes) != blob.hash()) {
    if (offset > 0) {
      throw Error(absl::StatusCode::kUnavailable,
                  "what the server had kept of an earlier upload was damaged; try again");
    }
    Fail("the module is damaged: blob %s does not match its hash; compile or copy it again",
         blob.hash());
  }
  check_errno(rename(part.c_str(), cache_.Path(blob.hash()).c_str()) == 0);

  const std::scoped_lock lock(cache_.mutex_);
  std::erase(awaited_, blob.hash());
  Entry& entry = cache_.entries_.at(blob.hash());
  entry.awaited = false;
  entry.verified = cache_.StampOf(blob.hash());
  cache_.MarkUsed(blob.hash());
  cache_.no_longer_awaited_.notify_all();
}

FileDescriptor BlobCache::Lease::Open(const proto::BlobInfo& blob) const {
  const std::string path = cache_.Path(blob.hash());
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) {
    const int error = errno;
    cache_.CheckDisk(SystemError(error, "cannot open " + path));
  }
  return file;
}

Module BlobCache::Lease::Map(const proto::Manifest& manifest) const {
  Module module{.manifest = manifest};
  for (const proto::BlobInfo& blob : manifest.blobs()) {
    module.blobs.push_back(blob.bytes() == 0 ? Bytes() : OrThrow(MapFile(Open(blob), blob.hash())));
  }
  return module;
}

}  // namespace ferry
