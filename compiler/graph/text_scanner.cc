#include "compiler/graph/text_scanner.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/status.h"

namespace ferry {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool InWord(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }
bool InNumber(char c) { return InWord(c) || c == '-' || c == '+'; }

}  // namespace

bool IsBareName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, InWord);
}

TextScanner::TextScanner(std::string_view text)
    : text_(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)) {}

std::string_view TextScanner::Rest() {
  while (offset_ < text_.size() && (text_[offset_] == '#' || absl::ascii_isspace(text_[offset_]))) {
    offset_ = text_[offset_] == '#' ? std::min(text_.find_first_of("\r\n", offset_), text_.size())
                                    : offset_ + 1;
  }
  blamed_ = offset_;
  return text_.substr(offset_);
}

bool TextScanner::At(std::string_view token) {
  const std::string_view rest = Rest();
  return rest.starts_with(token) &&
         !(InWord(token.back()) && rest.size() > token.size() && InWord(rest[token.size()]));
}

bool TextScanner::Take(std::string_view token) {
  if (!At(token)) return false;
  offset_ += token.size();
  return true;
}

void TextScanner::Expect(std::string_view token) {
  if (!Take(token)) Expected(absl::StrFormat("'%s'", token));
}

bool TextScanner::AtEnd() { return Rest().empty(); }

std::string_view TextScanner::ReadWhile(bool (*belongs)(char), std::string_view what) {
  const std::string_view rest = Rest();
  const std::string_view token(rest.begin(), std::ranges::find_if_not(rest, belongs));
  if (token.empty()) Expected(what);
  offset_ += token.size();
  return token;
}

std::string_view TextScanner::ReadWord(std::string_view what) { return ReadWhile(InWord, what); }

std::string_view TextScanner::ReadNumber() { return ReadWhile(InNumber, "a number"); }

std::string TextScanner::ReadString(std::string_view what) {
  const std::string_view rest = Rest();
  if (!rest.starts_with('"')) Expected(what);
  size_t end = 1;
  while (end < rest.size() && rest[end] != '"' && rest[end] != '\n')
    end += rest[end] == '\\' ? 2 : 1;
  if (end >= rest.size() || rest[end] != '"') Fail("this string has no closing quote on its line");
  std::string value;
  if (!absl::CUnescape({rest.data() + 1, end - 1}, &value)) {
    Fail("this string has a bad escape; write a backslash as \\\\");
  }
  offset_ += end + 1;
  return value;
}

std::string TextScanner::ReadName(std::string_view what) {
  return At("\"") ? ReadString(what) : std::string(ReadWord(what));
}

Size TextScanner::ReadSize() {
  std::string_view rest = Rest();
  Size size = ConsumeSize(rest);
  offset_ = text_.size() - rest.size();
  return size;
}

void TextScanner::Expected(std::string_view what) {
  const std::string_view rest = Rest();
  if (rest.empty()) Fail("expected %s, but the text ends", what);
  const std::string_view start = rest.substr(0, 20);
  Fail("expected %s, but found '%s'", what,
       absl::CHexEscape(std::string(start.substr(0, start.find_first_of(" \t\r\n")))));
}

size_t TextScanner::Mark() {
  Rest();
  return offset_;
}

std::string TextScanner::Where() const {
  const std::string_view before = text_.substr(0, blamed_);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };  // In UTF-8.
  return absl::StrFormat("line %d, column %d", std::ranges::count(before, '\n') + 1,
                         std::ranges::count_if(line, starts_character) + 1);
}

}  // namespace ferry
