#include "compiler/ops/registry.h"

#include <algorithm>
#include <iterator>

namespace ferry {

const std::vector<OpDef>& AllOps() {
  static const std::vector<OpDef> kOps = [] {
    std::vector<OpDef> ops;
    for (const auto family :
         {StructuralOps, ControlOps,      ElementwiseOps, FillOps,        MovementOps,
          BlockOps,      PadOps,          IndexingOps,    ReductionOps,   NormOps,
          LossOps,       PoolOps,         ResizeOps,      ContractionOps, LayerOps,
          WinogradOps,   WinogradStepOps, DeformableOps,  SparseOps,      BitOps,
          QuantisedOps}) {
      std::ranges::move(family(), std::back_inserter(ops));
    }
    std::ranges::sort(ops, {}, &OpDef::name);
    return ops;
  }();
  return kOps;
}

std::vector<const OpDef*> PublicOps() {
  std::vector<const OpDef*> ops;
  for (const OpDef& op : AllOps()) {
    if (!op.internal) ops.push_back(&op);
  }
  return ops;
}

const OpDef& GetOp(std::string_view name) {
  const auto found = std::ranges::lower_bound(AllOps(), name, std::less<>(), &OpDef::name);
  if (found == AllOps().end() || found->name != name) Fail("there is no operator \"%s\"", name);
  return *found;
}

}  // namespace ferry
