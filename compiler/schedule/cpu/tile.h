// The register tile of a contraction: how many rows and columns of the result it holds at once.

#pragma once

#include "common/size.h"
#include "compiler/target/target.h"

namespace ferry::cpu {

// The columns of the fastest tile for a product of this size. Its right operand is packed in panels
// of this width.
int PanelWidth(const Target& target, DType dtype, const Size& rows, const Size& columns);

// Whether some tile has this width.
bool IsPanelWidth(const Target& target, DType dtype, int64_t width);

// The most rows that a tile with this many vectors of columns can have.
int MaxTileRows(const Target& target, int vectors);

// The steps of depth that one load of the left operand serves.
int LeftLanes(const Target& target, DType dtype);

}  // namespace ferry::cpu
