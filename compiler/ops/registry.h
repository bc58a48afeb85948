// The table of operators. Each family's file defines its own, and lists them in one function here.

#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry {

// Sorted by name.
const std::vector<OpDef>& AllOps();
// Those that users may count on: all but the internal ones.
std::vector<const OpDef*> PublicOps();
// Throws Error if there is no such operator.
const OpDef& GetOp(std::string_view name);

std::vector<OpDef> StructuralOps();
std::vector<OpDef> ControlOps();
std::vector<OpDef> ElementwiseOps();
std::vector<OpDef> FillOps();
std::vector<OpDef> MovementOps();
std::vector<OpDef> BlockOps();
std::vector<OpDef> PadOps();
std::vector<OpDef> IndexingOps();
std::vector<OpDef> ReductionOps();
std::vector<OpDef> NormOps();
std::vector<OpDef> LossOps();
std::vector<OpDef> PoolOps();
std::vector<OpDef> ResizeOps();
std::vector<OpDef> ContractionOps();
std::vector<OpDef> LayerOps();
std::vector<OpDef> WinogradOps();
std::vector<OpDef> WinogradStepOps();
std::vector<OpDef> DeformableOps();
std::vector<OpDef> SparseOps();
std::vector<OpDef> BitOps();
std::vector<OpDef> QuantisedOps();

}  // namespace ferry
