// The small text files under /proc and /sys.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ferry {

// A file that cannot be read is empty.
class SystemFile {
 public:
  explicit SystemFile(const std::string& path);

  // Up to any null character.
  const std::string& text() const { return text_; }
  // Empty past the last.
  std::string Word(size_t index = 0) const { return index < words_.size() ? words_[index] : ""; }
  // A word in decimal.
  std::optional<int64_t> Number(size_t index = 0) const;
  std::optional<int64_t> NumberAfter(const std::string& word) const;

 private:
  std::string text_;
  std::vector<std::string> words_;
};

}  // namespace ferry
