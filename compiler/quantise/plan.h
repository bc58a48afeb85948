// Which layers of a graph run in integers, and on which grids. The functions that give a graph
// throw Error.

#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/quantise/distribution.h"
#include "compiler/quantise/layers.h"
#include "compiler/quantise/weights.h"

namespace ferry::quantise {

// The compiler's share of quantising. The caller runs the graphs that this makes: first the
// Observer() on every sample, and then, after ChooseGrids(), the others as it likes.
class Plan {
 public:
  // Takes a graph as it was imported.
  Plan(Graph model, const std::vector<std::string>& keep_float);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // In float, with the model's inputs and outputs.
  const Graph& graph() const { return graph_; }
  const std::vector<Layer>& layers() const { return layers_; }
  void KeepFloat(size_t layer, std::string reason) { layers_[layer].reason = std::move(reason); }

  // The graph, with the values that may be rounded as further outputs. Observe() takes those.
  Graph Observer() const;
  void Observe(std::span<const Tensor> values);
  // Also keeps in float the layers whose inputs suit no grid.
  void ChooseGrids();

  // Computes each layer that is still in integers both ways. A last input, a bool for each of
  // layers(), says whose rounded result to go on with. Before the model's outputs come two for
  // each such layer: the sums of the squares of its error, and of its float result.
  Graph Trial() const;

  enum class Reach : uint8_t {
    kLayers,   // Only layers read rounded values.
    kStreams,  // So does what lies between layers, such as residual sums, and less is stored.
  };
  // The model in integers: `quantize` and `dequantize` around its float operators.
  Graph Quantised(Reach reach) const;

 private:
  Graph graph_;
  Patterns keep_float_;
  std::vector<Layer> layers_;
  Values observed_;
  std::map<Value, Distribution> distributions_;
  std::map<Value, Grid> grids_;
  std::map<const Node*, RoundedWeights> weights_;
};

}  // namespace ferry::quantise
