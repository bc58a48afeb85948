// Reading and writing whole files. Every error names the file.

#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/bytes.h"

namespace ferry {

// Owns a file descriptor, and closes it.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  // Takes what open() and its like return, a failure's -1 included.
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  ~FileDescriptor() { Close(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  // Opens the same file again while this lives, if /proc is mounted.
  std::string path() const;
  void Close();

 private:
  int fd_ = -1;
};

// "WHAT: No such file or directory" for an errno value, with a code that tells a bad path from a
// failure of the machine.
absl::Status SystemError(int error_number, const std::string& what);

// Takes what open() or its like has just returned. A failure gives SystemError(errno, what).
absl::StatusOr<FileDescriptor> Opened(int fd, const char* what);

// The file's contents, read-only and aligned to Bytes::kAlignment. A regular file is mapped, and
// must not shrink while they live; anything else, such as a pipe, is read to its end.
absl::StatusOr<Bytes> MapFile(const std::string& path);
// The same for an open file, which may be closed afterwards. Errors call it `name`.
absl::StatusOr<Bytes> MapFile(const FileDescriptor& file, const std::string& name);

// Writes all of `contents` at the file's position. Errors call it `name`.
absl::Status WriteAll(const FileDescriptor& file, std::string_view contents,
                      const std::string& name);

// A file that appears whole or not at all: until Commit() succeeds, whatever was at the path stays.
// A symbolic link is written through. A device or a pipe cannot be replaced, so is written
// directly.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::string& path);

  AtomicFile(AtomicFile&& other) noexcept;
  AtomicFile& operator=(AtomicFile&& other) = delete;
  ~AtomicFile();

  absl::Status Write(std::string_view contents);
  // Puts the contents on the disk and at the path. Call it once, and write nothing afterwards.
  absl::Status Commit();

 private:
  explicit AtomicFile(std::string path) : path_(std::move(path)) {}

  std::string path_;       // As the user gave it.
  std::string target_;     // What Commit() replaces; empty when writing directly.
  std::string temporary_;  // Empty while the new file has no name.
  FileDescriptor file_;
};

// Writes a whole AtomicFile.
absl::Status WriteFile(const std::string& path, std::string_view contents);

}  // namespace ferry
