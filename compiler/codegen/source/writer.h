// Source text in a language like C: indented lines, unique names and temporaries.
//
// An expression is passed around as its text, with no parentheses around the whole. It has no side
// effects and reads no memory, so it may be printed twice or not at all.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace ferry::source {

// "a + b", with parentheses around the operands that need them.
std::string Infix(const std::string& a, const std::string& op, const std::string& b);
// "f(a, b)".
std::string Call(const std::string& function, const std::vector<std::string>& arguments);
// `expression` in a form that binds as tightly as a name.
std::string Operand(const std::string& expression);

// Whether `expression` is a finite number, written out.
bool IsLiteral(const std::string& expression);
// The value of an integer literal.
std::optional<int64_t> IntegerLiteral(const std::string& expression);

// Writes the body of one function.
class Writer {
 public:
  void Line(const std::string& line);
  // Starts a block in braces after `head`, goes on to its "else", and ends it.
  void Open(const std::string& head);
  void Else();
  void Close();

  // A name like `hint` that is no keyword, and stays unique when "_" and a number are added.
  std::string NewName(const std::string& hint);

  // A name or literal for `expression`. Asking again gives the same one, until Forget().
  std::string Let(const std::string& type, const std::string& expression);
  // A new temporary with the present value of `expression`.
  std::string Copy(const std::string& type, const std::string& expression);
  // To be called when a variable or memory may have changed.
  void Forget() { temporaries_.clear(); }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  int depth_ = 1;
  int names_ = 0;
  std::unordered_map<std::string, std::string> temporaries_;  // By their expressions.
};

}  // namespace ferry::source
