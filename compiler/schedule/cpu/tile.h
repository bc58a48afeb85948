// The register tile of a contraction: how many rows and columns of the result it holds at once.

#pragma once

#include <vector>

#include "common/size.h"
#include "compiler/ops/panels.h"
#include "compiler/target/target.h"

namespace ferry::cpu {

// The target as a product of this format finds it, which may be with fewer registers to spare.
Target ForFormat(Target target, const PanelFormat& format);

// The columns of the fastest tile for a product of this size. Its right operand is packed in panels
// of this width.
int PanelWidth(const Target& target, DType dtype, const Size& rows, const Size& columns);

// Whether some tile has this width.
bool IsPanelWidth(const Target& target, DType dtype, int64_t width);

inline constexpr int kMaxTileRows = 14;

// The rows of a tile with this many vectors of columns: the most that the registers hold, and the
// most that are usually worth having.
int RowsThatFit(const Target& target, int vectors);
int BestTileRows(const Target& target, int vectors);

// The lanes of each vector across so many columns. The last is no wider than it must be, as a
// narrower one is often faster.
std::vector<int> VectorsAcross(int lanes, DType dtype, int64_t columns);

// The steps of depth that one load of the left operand serves.
int LeftLanes(const Target& target, DType dtype);

}  // namespace ferry::cpu
