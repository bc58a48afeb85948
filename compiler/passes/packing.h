// How one matmul or conv becomes the packed, channels-last forms that have fast kernels.

#pragma once

#include <string>

#include "compiler/graph/graph.h"
#include "compiler/ops/panels.h"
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

// The panels with which the target multiplies bytes fastest.
PanelFormat IntegerFormat(const Target& target);

class Packing {
 public:
  // The cost models choose what `config` does not. Winograd's method needs weights that can be
  // transformed when compiling, and kept in float32.
  Packing(const Node& node, const Target& target, Config config, bool allows_winograd);

  // For operands of the types that the format has, whatever the node's are.
  Packing(const Node& node, const Target& target, PanelFormat format);

  // Each takes what stands for one of the node's operands, in any graph. Padding is `fill`, or 0.
  Value Weights(Value weights) const;
  Value Contract(Value x, Value packed_weights, Value fill = {}) const;

  int panel_width() const { return panel_width_; }

 private:
  int BestPanelWidth(const Target& target) const;
  Value InWholeWords(Value x, int64_t groups) const;
  Value Convolve(Value x, Value packed_weights, Value fill) const;
  Value ConvolveInTiles(Value x, Value packed_weights) const;

  const Node& node_;
  PanelFormat format_;
  // 1 for no tiles.
  int tile_size_ = 1;
  int panel_width_ = 0;
  // The choices that are left to the generator.
  std::string config_;
};

}  // namespace ferry
