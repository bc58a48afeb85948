#include "compiler/schedule/gpu/tile.h"

#include <algorithm>
#include <bit>

#include "compiler/schedule/gpu/generators.h"

namespace ferry::gpu {
namespace {

constexpr int kMaxPanelWidth = 128;
constexpr int kMaxThreads = 256;
// Without shared memory there is nothing to gain from larger workgroups.
constexpr int kMaxDirectThreads = 64;
// A workgroup with fewer threads leaves lanes of the hardware idle.
constexpr int kFewestThreads = 16;
// A slice with less depth would not repay the sum across slices, and more would make a long wait.
constexpr int64_t kLeastSliceDepth = 32;
constexpr int64_t kMostSliceDepth = 16384;
// Stands for a symbolic size.
constexpr int64_t kTypical = 256;

int64_t Known(const Size& size) { return std::max<int64_t>(size.constant().value_or(kTypical), 1); }
int64_t Pieces(int64_t extent, int64_t step) { return CeilDiv(extent, step).offset(); }

int StagesHeld(const MatrixProduct& p, const Tiling& t, const GpuTarget& gpu) {
  const Shape depth = p.depth.Extents();
  const bool suits = gpu.fast_shared_memory && t.slices == 1 && t.thread_rows % kLanes == 0 &&
                     t.group_rows > 1 && !depth.empty() && depth.back() % kLanes == 0 &&
                     Known(depth.back()) >= kStagedDepth;
  if (!suits) return 0;
  const int stage_bytes = (t.rows() + p.panel_width) * kStagedDepth * ByteWidth(p.sum.dtype());
  const bool overlaps = gpu.double_buffers && Known(Product(depth)) > kStagedDepth;
  return std::min(gpu.shared_bytes / stage_bytes, overlaps ? 2 : 1);
}

}  // namespace

int PanelWidth(const GpuTarget& gpu, const Size& rows, const Size& columns) {
  const int64_t n = Known(columns);
  const int64_t threads = Known(rows) * n / (int64_t{gpu.thread_tile} * gpu.thread_tile);
  int width =
      gpu.workgroup_size >= kMaxThreads && threads >= gpu.threads_to_fill ? kMaxPanelWidth : 64;
  // The widest that wastes at most an eighth of the work.
  while (width > kLanes && 8 * Pieces(n, width) * width > 9 * n) width /= 2;
  return columns.constant() ? width : std::min(width, 32);
}

bool IsPanelWidth(int64_t width) {
  return width >= kLanes && width <= kMaxPanelWidth && std::has_single_bit<uint64_t>(width);
}

Tiling ChooseTiling(const MatrixProduct& p, const Config& config, const GpuTarget& gpu) {
  const Size rows = ExtentOf(p.row);
  const int64_t depth = Known(Product(p.depth.Extents()));
  const int bytes = ByteWidth(p.sum.dtype());
  const int side = depth > kMostSliceDepth || bytes > 4 ? kLanes : gpu.thread_tile;
  Tiling t{.thread_rows = side, .thread_columns = std::min(side, p.panel_width)};

  // Smaller tiles load more for each product, but give more threads.
  const auto threads = [&] {
    return Known(ExtentOf(p.batch)) * Pieces(Known(rows), t.thread_rows) *
           Pieces(Known(ExtentOf(p.column)), t.thread_columns) * t.slices;
  };
  while (threads() < gpu.threads_to_fill && std::max(t.thread_rows, t.thread_columns) > kLanes) {
    (t.thread_rows >= t.thread_columns ? t.thread_rows : t.thread_columns) /= 2;
  }
  if (depth <= kMostSliceDepth) {
    if (config.tile_rows > 0) t.thread_rows = std::min(config.tile_rows, 2 * kLanes);
    if (config.tile_columns > 0)
      t.thread_columns =
          std::min(config.tile_columns > kLanes ? 2 * kLanes : kLanes, p.panel_width);
  }
  if (!gpu.fast_shared_memory || Known(rows) < t.thread_rows) {
    t.thread_rows = static_cast<int>(EvenStep(rows, t.thread_rows));
  }
  t.group_columns = p.panel_width / t.thread_columns;
  const int64_t thread_rows_needed = Pieces(Known(rows), t.thread_rows);

  const int most =
      std::min(gpu.workgroup_size, gpu.fast_shared_memory ? kMaxThreads : kMaxDirectThreads);
  const int most_sliced =
      std::min(most, gpu.shared_bytes / (t.thread_rows * t.thread_columns * bytes));
  const auto wants_slices = [&] {
    if (depth / t.slices > kMostSliceDepth) return true;
    if (config.slices > 0) return t.slices < std::min<int64_t>(config.slices, depth / kLanes);
    return depth / t.slices >= 2 * kLeastSliceDepth &&
           (threads() < gpu.threads_to_fill ||
            thread_rows_needed * t.group_columns * t.slices < kFewestThreads);
  };
  while (wants_slices() && 2 * t.slices * t.group_columns <= most_sliced) t.slices *= 2;

  // A tile is at most twice as tall as it is wide, unless that leaves too few threads.
  const int room = std::max((t.slices > 1 ? most_sliced : most) / (t.group_columns * t.slices), 1);
  const int usual = std::max(std::min(2 * p.panel_width, kMaxPanelWidth) / t.thread_rows,
                             kMaxDirectThreads / t.group_columns);
  const int wanted = config.block_tiles > 0 ? config.block_tiles : usual;
  t.group_rows = static_cast<int>(EvenStep(CeilDiv(rows, t.thread_rows), std::min(room, wanted)));
  t.stages = StagesHeld(p, t, gpu);
  if (config.staging > 0) t.stages = std::min(t.stages, config.staging - 1);
  return t;
}

}  // namespace ferry::gpu
