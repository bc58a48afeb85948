// Graphs with weights, for the tests of what the compiler does only to constants.

#pragma once

#include <map>
#include <random>
#include <string>

#include "compiler/graph/specialize.h"
#include "tests/backends/differential.h"
#include "tests/compiler/testing.h"

namespace ferry {

// The graph, with a random constant in the place of each input whose name starts with "w".
inline Graph WithWeights(const std::string& text, const SymbolValues& sizes = {}) {
  const Graph graph = Parse(text);
  std::mt19937 random(1);
  std::map<std::string, Tensor> weights;
  for (const auto& [name, value] : graph.inputs()) {
    if (!name.starts_with("w")) continue;
    Tensor& tensor = weights[name] =
        RandomTensor(value.dtype(), *ConstantDims(value.shape()), random);
    // So that sums stay near 1.
    for (int64_t i = 0; i < tensor.elements(); ++i) tensor.SetDouble(i, tensor.DoubleAt(i) / 4);
  }
  return Specialize(graph, sizes, weights);
}

inline std::vector<std::string> KernelNames(const Module& module) {
  const proto::Variant& variant = module.manifest.variants(0);
  std::vector<std::string> names;
  for (const proto::Step& step : variant.program())
    names.push_back(variant.kernels(step.launch().kernel()).name());
  return names;
}

}  // namespace ferry
