#include "compiler/graph/rewrite.h"
#include "compiler/passes/packing.h"
#include "compiler/passes/passes.h"

namespace ferry {

Graph PackContractions(const Graph& graph, const Target& target, Precision precision) {
  const std::vector<bool> known = FindKnownNodes(graph);
  const bool is_float32 = precision == Precision::kFloat32;
  return Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) -> Values {
    if (!node.Is("matmul") && !node.Is("conv")) return {};
    const bool has_known_weights = known[node.inputs[1].node().id];
    if (!IsWorthPacking(node, has_known_weights, target)) return {};
    const auto tuned = target.tuning.find(TuningKey(node));
    const Config config =
        is_float32 && tuned != target.tuning.end() ? ParseConfig(tuned->second) : Config();
    const Packing packing(node, target, config, is_float32 && has_known_weights);
    return {packing.Contract(inputs[0], packing.Weights(inputs[1]))};
  });
}

}  // namespace ferry
