// Text for people: safe names, sizes, times and tables.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ferry {

// Escapes, as \xNN, whatever a terminal might obey or garble: control characters, and bytes that
// are not UTF-8. Models and servers choose their own names, so all of theirs goes through this.
std::string Printable(std::string_view text);

// At most `count` characters from the start of printable text.
std::string_view FirstCharacters(std::string_view text, size_t count);

// "1 thread", "2 threads".
std::string Count(int64_t count, std::string_view noun);
// "x86-64-v3, 2 threads", or the target alone for a GPU, whose count is 0.
std::string FormatTarget(const std::string& target, int threads);
// "102.4 MB".
std::string FormatBytes(uint64_t bytes);
// "0.0123 ms", "45.6 ms": three significant digits or more.
std::string FormatMilliseconds(double ms);

// Lines of printable cells, in aligned columns.
using Table = std::vector<std::vector<std::string>>;
std::string FormatTable(Table rows, std::string_view indent = "");

}  // namespace ferry
