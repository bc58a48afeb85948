#include "common/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "common/status.h"

namespace ferry {
namespace {

absl::Status ReadError(int error_number, const std::string& name) {
  return SystemError(error_number, absl::StrFormat("cannot read \"%s\"", name));
}

absl::Status WriteError(int error_number, const std::string& name) {
  return SystemError(error_number, absl::StrFormat("cannot write \"%s\"", name));
}

Bytes ReadToEnd(const FileDescriptor& file, const std::string& name) {
  std::string contents;
  std::string chunk(size_t{1} << 16, '\0');
  while (true) {
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return Bytes::CopyOf(contents);
    if (count > 0) {
      contents.append(chunk, 0, count);
    } else if (errno != EINTR) {
      OrThrow(ReadError(errno, name));
    }
  }
}

// Where the chain of symbolic links at `path` ends, whether or not a file is there.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  while (true) {
    std::error_code not_a_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
}

std::string FolderOf(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::string UnusedNameBeside(const std::string& path) {
  uint64_t random = 0;
  // Early in a board's start there may be no randomness yet.
  if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0) {
    random = std::chrono::system_clock::now().time_since_epoch().count() + getpid();
  }
  return absl::StrFormat("%s/.ferry-%016x.tmp", FolderOf(path), random);
}

}  // namespace

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  if (this != &other) {
    Close();
    fd_ = std::exchange(other.fd_, -1);
  }
  return *this;
}

std::string FileDescriptor::path() const { return absl::StrFormat("/proc/self/fd/%d", fd_); }

void FileDescriptor::Close() {
  if (valid()) close(std::exchange(fd_, -1));
}

absl::Status SystemError(int error_number, const std::string& what) {
  const std::string message = what + ": " + std::generic_category().message(error_number);
  switch (error_number) {
    case ENOENT:
    case ENOTDIR: return absl::NotFoundError(message);
    case EACCES:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case EROFS: return absl::InvalidArgumentError(message);
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: return absl::ResourceExhaustedError(message);
    default: return absl::UnknownError(message);
  }
}

absl::StatusOr<FileDescriptor> Opened(int fd, const char* what) {
  if (fd >= 0) return FileDescriptor(fd);
  const int error_number = errno;
  return SystemError(error_number, what);
}

absl::StatusOr<Bytes> MapFile(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return ReadError(errno, path);
  return MapFile(file, path);
}

absl::StatusOr<Bytes> MapFile(const FileDescriptor& file, const std::string& name) {
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0) return ReadError(errno, name);
  if (S_ISREG(facts.st_mode) && std::cmp_greater(facts.st_size, Bytes::kMaxSize)) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "\"%s\" has %d bytes, too many for a 32-bit address space; use a 64-bit system", name,
        facts.st_size));
  }
  // Files under /proc claim to be empty, and some file systems cannot map.
  if (S_ISREG(facts.st_mode) && facts.st_size > 0) {
    const size_t size = facts.st_size;
    void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (memory != MAP_FAILED) {
      const std::shared_ptr<void> owner(memory, [size](void* start) { munmap(start, size); });
      return Bytes(memory, size, owner, Bytes::Backing::kFile);
    }
    if (errno != ENODEV) return ReadError(errno, name);
  }
  return Catch([&] { return ReadToEnd(file, name); });
}

absl::Status WriteAll(const FileDescriptor& file, std::string_view contents,
                      const std::string& name) {
  while (!contents.empty()) {
    const ssize_t count = write(file.get(), contents.data(), contents.size());
    if (count >= 0) {
      contents.remove_prefix(count);
    } else if (errno != EINTR) {
      return WriteError(errno, name);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<AtomicFile> AtomicFile::Create(const std::string& path) {
  AtomicFile result(path);
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || path.empty())) return WriteError(errno, path);
  if (exists && !S_ISREG(old.st_mode)) {
    result.file_ = FileDescriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!result.file_.valid()) return WriteError(errno, path);
    return result;
  }

  // A file with no name vanishes even if the process is killed. Naming it later needs /proc, and
  // not every file system has such files.
  result.target_ = FollowLinks(path);
  if (access("/proc/self/fd", F_OK) == 0) {
    result.file_ = FileDescriptor(
        open(FolderOf(result.target_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  }
  if (!result.file_.valid()) {
    std::string name = UnusedNameBeside(result.target_);
    result.file_ =
        FileDescriptor(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    if (!result.file_.valid()) return WriteError(errno, path);
    result.temporary_ = std::move(name);
  }
  if (exists) fchmod(result.file_.get(), old.st_mode & 0777);
  return result;
}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : path_(std::move(other.path_)),
      target_(std::move(other.target_)),
      temporary_(std::exchange(other.temporary_, {})),
      file_(std::move(other.file_)) {}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status AtomicFile::Write(std::string_view contents) {
  return WriteAll(file_, contents, path_);
}

absl::Status AtomicFile::Commit() {
  const FileDescriptor file = std::move(file_);
  if (target_.empty()) return absl::OkStatus();
  if (fdatasync(file.get()) != 0) return WriteError(errno, path_);
  if (temporary_.empty()) {
    std::string name = UnusedNameBeside(target_);
    const std::string open_file = file.path();
    if (linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return WriteError(errno, path_);
    }
    temporary_ = std::move(name);
  }
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) return WriteError(errno, path_);
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, std::string_view contents) {
  FERRY_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  FERRY_RETURN_IF_ERROR(file.Write(contents));
  return file.Commit();
}

}  // namespace ferry
