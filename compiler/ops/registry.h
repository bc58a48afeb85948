// The table of operators. Each family's file defines its own, and lists them in one function here.

#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry {

// Sorted by name.
const std::vector<OpDef>& AllOps();
// Throws Error if there is no such operator.
const OpDef& GetOp(std::string_view name);

std::vector<OpDef> StructuralOps();
std::vector<OpDef> ElementwiseOps();
std::vector<OpDef> MovementOps();
std::vector<OpDef> ReductionOps();
std::vector<OpDef> PoolOps();
std::vector<OpDef> ContractionOps();

}  // namespace ferry
