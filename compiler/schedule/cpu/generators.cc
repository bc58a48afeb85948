#include "compiler/schedule/cpu/generators.h"

#include <algorithm>

#include "compiler/schedule/cpu/tile.h"

namespace ferry::cpu {
namespace {

bool IsEmpty(Value value) { return Product(value.shape()) == 0; }

bool CanTileContraction(const Node& node, const Target& target) {
  const Value panels = node.inputs[1];
  return panels.node().Is("input") &&
         IsPanelWidth(target, panels.dtype(), panels.shape().back().offset());
}

}  // namespace

loop::Kernel Generate(const FusedKernel& fused, const Target& target) {
  if (IsEmpty(fused.result())) return {"nothing", fused.buffers(), loop::IndexVariable("task", 0)};
  const Node* anchor = fused.anchor();
  if (anchor == nullptr) return GenerateLoopNest(fused, target);
  if (fused.result().node().Is("concat")) return GenerateConcat(fused, target);
  if (anchor->op->pattern != Fusion::kFusableOutput ||
      std::ranges::any_of(anchor->inputs, IsEmpty)) {
    return GenerateLoopNest(fused, target);
  }
  if (anchor->Is("depthwise_conv")) {
    return (CanTileDepthwise(*anchor) ? GenerateDepthwise : GenerateLoopNest)(fused, target);
  }
  return (CanTileContraction(*anchor, target) ? GenerateContraction : GenerateLoopNest)(fused,
                                                                                        target);
}

}  // namespace ferry::cpu
