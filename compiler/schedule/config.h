// The choices that `ferry tune` can make for one contraction.

#pragma once

#include <string>
#include <string_view>

#include "compiler/graph/graph.h"

namespace ferry {

// 0 leaves a choice to the cost model. Any value is safe: each is brought within the target's
// limits where it is used, or else ignored.
struct Config {
  // The side of Winograd's tiles, or 1 for a direct convolution.
  int winograd = 0;
  int panel_width = 0;
  // The sums that one thread keeps in registers. A depthwise tile's rows are its pixels, and only a
  // GPU's columns are free.
  int tile_rows = 0;
  int tile_columns = 0;
  // Tiles of rows in one task.
  int block_tiles = 0;
  // On a CPU: the steps of depth that a block takes at a time, and the lines in a strip of a chain.
  int chunk_depth = 0;
  int strip_lines = 0;
  // On a GPU: the parts that the depth is split into, and 1 more than the most stages of the
  // operands that shared memory holds.
  int slices = 0;
  int staging = 0;

  auto operator<=>(const Config&) const = default;
};

inline constexpr int kMaxConfigValue = 1 << 20;

// "panel_width=64 tile_rows=6"; empty if it chooses nothing.
std::string ToString(const Config& config);
// Throws Error.
Config ParseConfig(std::string_view text);

// That of the node's attribute "config", if it has one.
Config ConfigOf(const Node& node);

}  // namespace ferry
