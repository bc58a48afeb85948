#include "compiler/ops/registry.h"

#include <algorithm>
#include <iterator>

namespace ferry {

const std::vector<OpDef>& AllOps() {
  static const std::vector<OpDef> kOps = [] {
    std::vector<OpDef> ops;
    for (const auto family :
         {StructuralOps, ElementwiseOps, MovementOps, ReductionOps, PoolOps, ContractionOps}) {
      std::ranges::move(family(), std::back_inserter(ops));
    }
    std::ranges::sort(ops, {}, &OpDef::name);
    return ops;
  }();
  return kOps;
}

const OpDef& GetOp(std::string_view name) {
  const auto found = std::ranges::lower_bound(AllOps(), name, std::less<>(), &OpDef::name);
  if (found == AllOps().end() || found->name != name) Fail("there is no operator \"%s\"", name);
  return *found;
}

}  // namespace ferry
