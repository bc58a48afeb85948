#include "common/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace ferry {
namespace {

bool IsContinuation(char byte) { return (byte & 0xc0) == 0x80; }

// The bytes of the harmless character that `text` starts with, or 0 if it starts with none.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return absl::ascii_isprint(lead) ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!IsContinuation(byte)) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  // Below these lie overlong forms and, for two bytes, a second set of control characters.
  constexpr std::array<uint32_t, 3> kLeast = {0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length - 2] && code <= 0x10ffff && !surrogate ? length : 0;
}

size_t Width(const std::string& text) {
  return text.size() - std::ranges::count_if(text, IsContinuation);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    result += text.substr(0, length);
    if (length == 0) absl::StrAppendFormat(&result, "\\x%02x", static_cast<uint8_t>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string_view FirstCharacters(std::string_view text, size_t count) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (!IsContinuation(text[at]) && count-- == 0) return text.substr(0, at);
  }
  return text;
}

std::string Count(int64_t count, std::string_view noun) {
  return absl::StrFormat("%d %s%s", count, noun, count == 1 ? "" : "s");
}

std::string FormatTarget(const std::string& target, int threads) {
  return threads == 0 ? target : target + ", " + Count(threads, "thread");
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1000) return absl::StrFormat("%d B", bytes);
  if (bytes < 1'000'000) return absl::StrFormat("%.1f kB", bytes / 1e3);
  if (bytes < 1'000'000'000) return absl::StrFormat("%.1f MB", bytes / 1e6);
  return absl::StrFormat("%.2f GB", bytes / 1e9);
}

std::string FormatMilliseconds(double ms) {
  const double decimals = ms > 0 ? std::clamp(2 - std::floor(std::log10(ms)), 1.0, 6.0) : 1;
  return absl::StrFormat("%.*f ms", static_cast<int>(decimals), ms);
}

std::string FormatTable(Table rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], Width(row[i]));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] - Width(row[i]) + 2, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text.append(line).push_back('\n');
  }
  return text;
}

}  // namespace ferry
