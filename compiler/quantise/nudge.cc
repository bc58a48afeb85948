#include "compiler/quantise/nudge.h"

#include <utility>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/quantise/layers.h"

namespace ferry::quantise {

Graph Nudged(const Graph& graph, double share) {
  return Rewrite(graph, [&](Graph& nudged, const Node& node, const Values& inputs) -> Values {
    // A scalar is a zero point that the run finds. Its flip would shift a whole tensor.
    if (Rounds(node) && inputs[0].rank() > 0) {
      share = -share;
      return nudged.AddCopy(node, Replace(inputs, 0, {inputs[0] * (1 + share)})).results();
    }
    if (node.regions.empty()) return {};
    std::vector<Graph> regions;
    for (const Graph& region : node.regions) regions.push_back(Nudged(region, share));
    return nudged.AddNode(*node.op, inputs, node.attrs, std::move(regions)).results();
  });
}

}  // namespace ferry::quantise
