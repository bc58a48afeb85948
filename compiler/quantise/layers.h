// The layers of a graph, which are its convolutions and matrix products, and which of them can be
// quantised at all.

#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace ferry::quantise {

struct Layer {
  // It may lie in a region, if it stays in float.
  const Node* node;
  // Why it stays in float. Empty if it does not.
  std::string reason;

  bool in_integers() const { return reason.empty(); }
  Value input() const { return node->inputs[0]; }
  const Tensor& weights() const { return *node->inputs[1].constant(); }
  // The axis of the input that the layer sums over.
  int channel_axis() const { return node->Is("conv") ? 1 : input().rank() - 1; }
};

// Each pattern is a node's name, in which *, ? and [...] are as in the shell.
class Patterns {
 public:
  explicit Patterns(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {}

  // The first that matches one of the node's origins, or null.
  const std::string* Matching(const Node& node) const;
  // Throws Error if one of them matches no node of the graph or of its regions.
  void RequireMatches(const Graph& graph) const;

 private:
  std::vector<std::string> patterns_;
};

// In running order. The graph has primitive operators alone, and its constants are folded.
std::vector<Layer> FindLayers(const Graph& graph, const Patterns& keep_float);

// Whether rounding the node's operands to a grid is the same as rounding its result to it.
bool CommutesWithRounding(const Node& node);

// The computed values that concats join into `value`, through such nodes. Empty if none does.
Values ConcatParts(Value value);

// Whether the node rounds its first operand to steps, as the model runs.
bool Rounds(const Node& node);
// Whether the graph, or a region of it, has such a node.
bool IsQuantised(const Graph& graph);

}  // namespace ferry::quantise
