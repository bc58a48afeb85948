#include "client/bench/cells.h"

#include <string_view>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace ferry {
namespace {

bool IsNegativeNumber(const std::string& text) {
  return text.size() > 1 && text[0] == '-' &&
         text.find_first_not_of("0123456789.", 1) == std::string::npos;
}

// Tabs, which also start a formula, and the ends of lines become \xNN.
void AppendCsv(std::string* line, const std::string& cell) {
  std::string text = Printable(cell);
  const size_t first = text.find_first_not_of(' ');
  const bool has_sign = first != std::string::npos && text.find_first_of("=+-@") == first;
  if (has_sign && !IsNegativeNumber(text)) text.insert(0, "'");
  // In some countries a spreadsheet splits at semicolons.
  if (text.find_first_of("\",;") != std::string::npos) {
    text = "\"" + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + "\"";
  }
  *line += text;
}

void AppendMarkdown(std::string* line, const std::string& cell) {
  constexpr std::string_view kSpecial = "\\|`*_[]~$@#!";
  for (const char c :
       absl::StrReplaceAll(Printable(cell), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}})) {
    if (kSpecial.find(c) != std::string_view::npos) *line += '\\';
    *line += c;
  }
}

}  // namespace

std::string CsvTable(const Table& rows) {
  std::string text;
  for (const auto& row : rows) text += absl::StrJoin(row, ",", AppendCsv) + "\n";
  return text;
}

std::string MarkdownTable(const Table& rows) {
  std::string text;
  for (const auto& row : rows) {
    text += "| " + absl::StrJoin(row, " | ", AppendMarkdown) + " |\n";
    if (&row != &rows.front()) continue;
    text += "|" + absl::StrJoin(std::vector<std::string>(row.size(), "---"), "|") + "|\n";
  }
  return text;
}

}  // namespace ferry
