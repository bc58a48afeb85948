#include "compiler/schedule/kernel_class.h"

#include <algorithm>

#include "compiler/schedule/depthwise_tile.h"
#include "compiler/schedule/multiply_adds.h"
#include "compiler/schedule/schedule.h"

namespace ferry {

namespace {

bool SuitsSparseTiles(const Node& product, const Target& target) {
  const Shape& blocks = product.inputs[1].shape();
  return !target.gpu && blocks[1].constant() && blocks[2].constant();
}

}  // namespace

KernelClass Classify(const FusedKernel& fused, const Target& target) {
  using enum KernelClass;
  if (fused.strip_lines() > 0) return kChain;
  const Node* anchor = fused.anchor();
  const auto is_empty = [](Value value) { return Product(value.shape()) == 0; };
  if (anchor == nullptr ||
      std::ranges::any_of(anchor->inputs, [&](Value v) { return v && is_empty(v); })) {
    return kLoopNest;
  }
  if (anchor->Is("multiply_adds")) return FillsWholeTasks(*anchor) ? kMultiplyAdds : kLoopNest;
  if (anchor->op->pattern != Fusion::kFusableOutput) return kLoopNest;
  if (anchor->op->name.starts_with("winograd")) return target.gpu ? kLoopNest : kWinograd;
  if (anchor->Is("sparse_block_product"))
    return SuitsSparseTiles(*anchor, target) ? kSparse : kLoopNest;
  if (anchor->Is("depthwise_conv")) return DepthwiseTile::Suits(*anchor) ? kDepthwise : kLoopNest;
  // A graph may come with panels that were packed for another target.
  const Value panels = anchor->inputs[1];
  const bool suits = IsPanelWidth(target, anchor->types[0].dtype, panels.shape().back().offset());
  return suits && panels.constant() == nullptr ? kContraction : kLoopNest;
}

}  // namespace ferry
