// How the threads of a workgroup share a tile of a contraction.

#pragma once

#include "compiler/schedule/config.h"
#include "compiler/schedule/product.h"
#include "compiler/target/target.h"

namespace ferry::gpu {

// Steps of depth that pass through shared memory at a time.
inline constexpr int kStagedDepth = 16;

struct Tiling {
  // The sums that one thread keeps.
  int thread_rows, thread_columns;
  // The threads along each side of the tile, which is as wide as a panel.
  int group_rows, group_columns;
  // The parts that the depth is split into, each with threads of its own.
  int slices = 1;
  // How many stages of the operands shared memory holds at once. With none it is not used.
  int stages = 0;

  int rows() const { return thread_rows * group_rows; }
  int threads() const { return group_rows * group_columns * slices; }
};

// The columns of a workgroup's tile. The right operand is packed in panels of this width.
int PanelWidth(const GpuTarget& gpu, const Size& rows, const Size& columns);
bool IsPanelWidth(int64_t width);

Tiling ChooseTiling(const MatrixProduct& product, const Config& config, const GpuTarget& gpu);

}  // namespace ferry::gpu
