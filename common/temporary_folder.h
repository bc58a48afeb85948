// A new folder that only this user can enter, removed with all that it holds.

#pragma once

#include <string>

namespace ferry {

class TemporaryFolder {
 public:
  // In `parent`, or else in TMPDIR or /tmp. Throws Error.
  explicit TemporaryFolder(std::string parent = "");
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace ferry
