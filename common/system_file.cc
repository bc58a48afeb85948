#include "common/system_file.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/file.h"

namespace ferry {

SystemFile::SystemFile(const std::string& path) {
  const Bytes contents = MapFile(path).value_or(Bytes());
  text_ = contents.view().substr(0, contents.view().find('\0'));
  words_ = absl::StrSplit(text_, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
}

std::optional<int64_t> SystemFile::Number(size_t index) const {
  int64_t number = 0;
  return absl::SimpleAtoi(Word(index), &number) ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> SystemFile::NumberAfter(const std::string& word) const {
  return Number(std::ranges::find(words_, word) - words_.begin() + 1);
}

}  // namespace ferry
