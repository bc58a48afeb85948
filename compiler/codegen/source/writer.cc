#include "compiler/codegen/source/writer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace ferry::source {
namespace {

bool IsName(const std::string& expression) {
  return std::ranges::all_of(expression, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

}  // namespace

std::string Infix(const std::string& a, const std::string& op, const std::string& b) {
  return Operand(a) + " " + op + " " + Operand(b);
}

std::string Call(const std::string& function, const std::vector<std::string>& arguments) {
  return function + "(" + absl::StrJoin(arguments, ", ") + ")";
}

std::string Operand(const std::string& expression) {
  bool loose = expression.starts_with('-');
  int depth = 0;
  for (const char c : expression) {
    if (c == '(' || c == '[') ++depth;
    if (c == ')' || c == ']') --depth;
    loose |= depth == 0 && (c == ' ' || c == '~' || c == '!');
  }
  return loose ? "(" + expression + ")" : expression;
}

bool IsLiteral(const std::string& expression) {
  return absl::ascii_isdigit(absl::StripPrefix(expression, "-").front()) &&
         expression.find(' ') == std::string::npos;
}

std::optional<int64_t> IntegerLiteral(const std::string& expression) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(absl::StripSuffix(expression, "u"), &value)) return std::nullopt;
  return value;
}

void Writer::Line(const std::string& line) {
  text_.append(2 * static_cast<size_t>(depth_), ' ').append(line).push_back('\n');
}

void Writer::Open(const std::string& head) {
  Line(head + " {");
  ++depth_;
}

void Writer::Else() {
  --depth_;
  Open("} else");
  Forget();
}

void Writer::Close() {
  --depth_;
  Line("}");
  Forget();
}

std::string Writer::NewName(const std::string& hint) {
  std::string letters = hint;
  std::erase_if(letters, [](char c) { return !absl::ascii_isalpha(c) && c != '_'; });
  return absl::StrFormat("%s_%d", letters, names_++);
}

std::string Writer::Let(const std::string& type, const std::string& expression) {
  if (IsName(expression) || IsLiteral(expression)) return expression;
  std::string& name = temporaries_[expression];
  if (name.empty()) name = Copy(type, expression);
  return name;
}

std::string Writer::Copy(const std::string& type, const std::string& expression) {
  std::string name = absl::StrFormat("t%d", names_++);
  Line(absl::StrFormat("%s %s = %s;", type, name, expression));
  return name;
}

}  // namespace ferry::source
