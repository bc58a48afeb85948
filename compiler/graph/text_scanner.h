// The tokens of the text form of graphs.

#pragma once

#include <string>
#include <string_view>

#include "common/size.h"

namespace ferry {

// Whether a name can stand without quotes.
bool IsBareName(std::string_view name);

// Every function that reads first skips blanks, line ends and comments. Those that cannot say "no"
// throw Error, with no position: Where() gives that.
class TextScanner {
 public:
  explicit TextScanner(std::string_view text);

  // Whether this sign or whole word is next. Take() also moves past it.
  bool At(std::string_view token);
  bool Take(std::string_view token);
  void Expect(std::string_view token);
  bool AtEnd();

  // `what` describes the token for an error: "an operator".
  std::string_view ReadWord(std::string_view what);
  std::string ReadString(std::string_view what);
  // A word or a string.
  std::string ReadName(std::string_view what);
  // Everything that could be part of a number.
  std::string_view ReadNumber();
  Size ReadSize();

  [[noreturn]] void Expected(std::string_view what);

  // The offset of the next token.
  size_t Mark();
  // Makes Where() point at an earlier token, until the next is read.
  void Blame(size_t mark) { blamed_ = mark; }
  // "line 3, column 7", of the token that was last looked at.
  std::string Where() const;

 private:
  // Skips to the next token, and returns the text from there.
  std::string_view Rest();
  std::string_view ReadWhile(bool (*belongs)(char), std::string_view what);

  std::string_view text_;
  size_t offset_ = 0;
  size_t blamed_ = 0;
};

}  // namespace ferry
