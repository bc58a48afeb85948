#include "compiler/schedule/config.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "compiler/graph/op.h"

namespace ferry {
namespace {

// Users' tuning records hold these names.
using Knob = std::pair<std::string_view, int Config::*>;
constexpr auto kKnobs = std::to_array<Knob>({
    {"winograd", &Config::winograd},
    {"panel_width", &Config::panel_width},
    {"tile_rows", &Config::tile_rows},
    {"tile_columns", &Config::tile_columns},
    {"block_tiles", &Config::block_tiles},
    {"chunk_depth", &Config::chunk_depth},
    {"strip_lines", &Config::strip_lines},
    {"slices", &Config::slices},
    {"staging", &Config::staging},
});

}  // namespace

std::string ToString(const Config& config) {
  std::string text;
  for (const auto& [name, knob] : kKnobs) {
    if (config.*knob == 0) continue;
    absl::StrAppendFormat(&text, "%s%s=%d", text.empty() ? "" : " ", std::string(name),
                          config.*knob);
  }
  return text;
}

Config ParseConfig(std::string_view text) {
  Config config;
  const std::string all(text);
  for (const auto word : absl::StrSplit(all, ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(word, absl::MaxSplits('=', 1));
    const auto* const knob = std::ranges::find(kKnobs, parts.first, &Knob::first);
    int value = 0;
    if (knob == kKnobs.end() || !absl::SimpleAtoi(parts.second, &value) || value < 0 ||
        value > kMaxConfigValue) {
      Fail("\"%s\" is not a choice that a config can make", word);
    }
    config.*knob->second = value;
  }
  return config;
}

Config ConfigOf(const Node& node) {
  return node.attrs.contains("config") ? ParseConfig(Call(node).String("config")) : Config();
}

}  // namespace ferry
