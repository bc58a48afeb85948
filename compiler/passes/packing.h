// How one matmul or conv becomes the packed, channels-last forms that have fast kernels.

#pragma once

#include <string>

#include "compiler/graph/graph.h"
#include "compiler/schedule/config.h"
#include "compiler/target/target.h"

namespace ferry {

// What Target::tuning calls a contraction of these types and attributes.
std::string TuningKey(const Node& node);

// For each node, by id, whether its value is known when compiling.
std::vector<bool> FindKnownNodes(const Graph& graph);

// On a CPU, packing an operand that is used once costs more than the product.
bool IsWorthPacking(const Node& node, bool has_known_weights, const Target& target);
bool IsDepthwise(const Node& node);
bool SuitsWinograd(const Node& node, const Target& target);

class Packing {
 public:
  // The cost models choose what `config` does not. Winograd's method needs weights that can be
  // transformed when compiling, and kept in float32.
  Packing(const Node& node, const Target& target, Config config, bool allows_winograd);

  // Each takes what stands for one of the node's operands, in any graph.
  Value Weights(Value weights) const;
  Value Contract(Value x, Value packed_weights) const;

 private:
  Value Convolve(Value x, Value packed_weights) const;
  Value ConvolveInTiles(Value x, Value packed_weights) const;

  const Node& node_;
  // 1 for no tiles.
  int tile_size_ = 1;
  int panel_width_ = 0;
  // The choices that are left to the generator.
  std::string config_;
};

}  // namespace ferry
