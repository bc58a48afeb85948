#include "compiler/schedule/cpu/tile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "compiler/graph/op.h"

namespace ferry::cpu {
namespace {

constexpr int kMaxVectors = 4;
// Each row may need an address register of its own.
constexpr int kUsefulRows = 8;
// What the costs below assume of a core.
constexpr double kMultiplyAddsPerCycle = 2;
constexpr double kLoadsPerCycle = 2;
constexpr double kMultiplyAddLatency = 4;
// Stands for a symbolic size.
constexpr int64_t kLarge = 960;

// Cycles for each step of depth, to cover `rows` rows with tiles of this many vectors.
double Cycles(const Target& target, int64_t rows, int64_t vectors) {
  if (vectors == 0) return 0;
  const int64_t most = BestTileRows(target, static_cast<int>(vectors));
  const double tiles = std::ceil(static_cast<double>(rows) / static_cast<double>(most));
  const double m = static_cast<double>(rows) / tiles;
  const double n = static_cast<double>(vectors);
  const double loads = n + m / LeftLanes(target, DType::kFloat32);
  return tiles *
         (std::max({m * n / kMultiplyAddsPerCycle, loads / kLoadsPerCycle, kMultiplyAddLatency}) +
          target.load_cost * loads);
}

}  // namespace

Target ForFormat(Target target, const PanelFormat& format) {
  using enum PanelFormat::Kind;
  switch (format.kind) {
    case kPairs: target.multiplies_and_adds = false; break;
    case kCommonBits:
    case kDifferentBits:
      target.multiplies_by_lane = target.multiplies_and_adds = false;
      // For the table of nibbles, its masks and its steps.
      if (!target.Has("avx512vpopcntdq")) target.vector_registers -= target.vector_registers / 4;
      break;
    case kCodes:
      // For the words, the scales and the masks.
      target.vector_registers -= target.vector_registers / 4;
      break;
    default: break;
  }
  return target;
}

int PanelWidth(const Target& target, DType dtype, const Size& rows, const Size& columns) {
  const int lanes = target.Lanes(ComputeType(dtype));
  const int64_t m = std::max<int64_t>(rows.constant().value_or(kLarge), 1);
  const int64_t n = (columns.constant().value_or(kLarge) + lanes - 1) / lanes;
  int best = 1;
  double least = std::numeric_limits<double>::infinity();
  for (int vectors = 1; IsPanelWidth(target, dtype, int64_t{vectors} * lanes); ++vectors) {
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
  return width > 0 && width % lanes == 0 && width / lanes <= kMaxVectors &&
         RowsThatFit(target, static_cast<int>(width / lanes)) > 0;
}

int RowsThatFit(const Target& target, int vectors) {
  // One row of the panel lies beside the sums.
  const int spare = target.vector_registers - vectors;
  // Each row also keeps a vector of the left operand.
  if (target.multiplies_by_lane) return std::min(spare / (vectors + 1), kMaxTileRows);
  // The rows share a register for the left operand's element, and perhaps one for a product.
  return std::min((spare - (target.multiplies_and_adds ? 1 : 2)) / vectors, kMaxTileRows);
}

int BestTileRows(const Target& target, int vectors) {
  return std::min(RowsThatFit(target, vectors), kUsefulRows);
}

std::vector<int> VectorsAcross(int lanes, DType dtype, int64_t columns) {
  std::vector<int> vectors(columns / lanes, lanes);
  if (const auto rest = static_cast<unsigned>(columns % lanes); rest > 0)
    vectors.push_back(std::max(static_cast<int>(std::bit_ceil(rest)), 16 / ByteWidth(dtype)));
  return vectors;
}

int LeftLanes(const Target& target, DType dtype) {
  const bool by_lane = target.multiplies_by_lane && (IsFloat(dtype) || dtype == DType::kInt32);
  return by_lane ? target.Lanes(dtype) : 1;
}

}  // namespace ferry::cpu
