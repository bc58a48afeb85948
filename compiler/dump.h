// The files that --dump writes.

#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace ferry {

class Dump {
 public:
  // With an empty path, nothing is written.
  explicit Dump(std::filesystem::path directory) : directory_(std::move(directory)) {}

  bool enabled() const { return !directory_.empty(); }
  Dump Within(const std::string& folder) const;
  // Calls `contents` only if there is somewhere to put them. Throws Error.
  void Write(const std::string& name, const std::function<std::string()>& contents) const;

 private:
  std::filesystem::path directory_;
};

}  // namespace ferry
