#include "compiler/schedule/cpu/tile.h"

#include <algorithm>
#include <limits>

#include "compiler/graph/op.h"

namespace ferry::cpu {
namespace {

constexpr int kMaxVectors = 4;
// Each row may need an address register of its own.
constexpr int kMaxRows = 8;
// What the costs below assume of a core.
constexpr double kMultiplyAddsPerCycle = 2;
constexpr double kLoadsPerCycle = 2;
constexpr double kMultiplyAddLatency = 4;
// Stands for a symbolic size.
constexpr int64_t kLarge = 960;

// Cycles for each step of depth, to cover `rows` rows with tiles of this many vectors.
double Cycles(const Target& target, int64_t rows, int64_t vectors) {
  if (vectors == 0) return 0;
  const int64_t most = MaxTileRows(target, static_cast<int>(vectors));
  const double tiles = static_cast<double>((rows + most - 1) / most);
  const double m = static_cast<double>(rows) / tiles;
  const double n = static_cast<double>(vectors);
  // Even loads that keep up take a little from the arithmetic.
  return tiles *
         (std::max({m * n / kMultiplyAddsPerCycle, (m + n) / kLoadsPerCycle, kMultiplyAddLatency}) +
          0.05 * (m + n));
}

}  // namespace

int PanelWidth(const Target& target, DType dtype, const Size& rows, const Size& columns) {
  const int lanes = target.Lanes(ComputeType(dtype));
  const int64_t m = std::max<int64_t>(rows.constant().value_or(kLarge), 1);
  const int64_t n = (columns.constant().value_or(kLarge) + lanes - 1) / lanes;
  int best = 1;
  double least = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= kMaxVectors; ++vectors) {
    const int64_t panels = n / vectors;
    double cycles =
        static_cast<double>(panels) * Cycles(target, m, vectors) + Cycles(target, m, n % vectors);
    // Panels that end inside a cache line share it with their neighbours.
    if (vectors * target.vector_bytes % 64 != 0 && n > vectors) cycles *= 1.03;
    if (cycles < least) {
      least = cycles;
      best = vectors;
    }
  }
  return best * lanes;
}

bool IsPanelWidth(const Target& target, DType dtype, int64_t width) {
  const int lanes = target.Lanes(ComputeType(dtype));
  return width % lanes == 0 && width / lanes <= kMaxVectors;
}

int MaxTileRows(const Target& target, int vectors) {
  // Beside the sums: one row of the panel, one element of the left operand, and, where multiplying
  // and adding are two instructions, their product.
  const int spare = target.vector_registers - vectors - (target.Has("fma") ? 1 : 2);
  return std::min(spare / vectors, kMaxRows);
}

}  // namespace ferry::cpu
