#include "client/check/compare.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/arrays/output_files.h"

namespace ferry {
namespace {

// Both rtol and, as a share of the typical value, atol. Right results of deep networks come within
// a twentieth of it in float32, but may need most of it in float16.
double DefaultShare(DType got, DType expected, bool through_float16) {
  const auto either_is = [&](DType dtype) { return got == dtype || expected == dtype; };
  if (through_float16 || either_is(DType::kFloat16)) return 5e-2;
  return either_is(DType::kFloat32) ? 1e-3 : 1e-6;
}

// The mean magnitude of the finite elements that are not 0. It leaves out those that stand far
// above both 1 and all the rest, as a mask's -1e9 does, for they would excuse any error in the
// others.
double TypicalMagnitude(const Tensor& tensor) {
  constexpr int kGapOctaves = 7;
  constexpr int kOctaves = 1024;
  struct Octave {
    double sum = 0;
    double count = 0;
  };
  // The first holds all that is below 2. Sums are in units of an octave's least value.
  std::vector<Octave> octaves(kOctaves);
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    const double magnitude = std::abs(tensor.DoubleAt(i));
    if (magnitude == 0 || !std::isfinite(magnitude)) continue;
    const int octave = magnitude < 2 ? 0 : std::ilogb(magnitude);
    octaves[octave].sum += octave == 0 ? magnitude : std::ldexp(magnitude, -octave);
    ++octaves[octave].count;
  }
  double mean = 0;
  double count = 0;
  for (int octave = 0, last = 0; octave < kOctaves; ++octave) {
    const Octave& here = octaves[octave];
    if (here.count == 0) continue;
    if (count > 0 && octave - last > kGapOctaves) break;
    const double total = count + here.count;
    mean = mean * (count / total) + std::ldexp(here.sum / total, octave);
    count = total;
    last = octave;
  }
  return mean;
}

Difference WithTolerances(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  if (got.dtype() == DType::kBool) return {};
  const double flips = tolerance.flips + (ByteWidth(got.dtype()) == 1 ? tolerance.byte_flips : 0);
  if (!IsFloat(got.dtype())) return {.atol = tolerance.atol.value_or(flips)};
  const double share =
      tolerance.slack * DefaultShare(got.dtype(), expected.dtype(), tolerance.through_float16);
  return {.rtol = tolerance.rtol.value_or(share),
          .atol = tolerance.atol ? *tolerance.atol : share * TypicalMagnitude(expected) + flips};
}

// A double cannot tell large integers apart.
double IntegerDistance(const Tensor& a, const Tensor& b, int64_t i) {
  if ((a.DoubleAt(i) < 0) != (b.DoubleAt(i) < 0)) return std::abs(a.DoubleAt(i) - b.DoubleAt(i));
  const auto x = static_cast<uint64_t>(a.IntAt(i));
  const auto y = static_cast<uint64_t>(b.IntAt(i));
  return static_cast<double>(std::max(x, y) - std::min(x, y));
}

std::string ElementText(const Tensor& tensor, int64_t i) {
  if (std::isnan(tensor.DoubleAt(i))) return "NaN";
  return FormatElement(tensor, i, tensor.dtype() == DType::kFloat64 ? 16 : 8);
}

}  // namespace

Difference Compare(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  Difference result = WithTolerances(got, expected, tolerance);
  const int64_t count = got.elements();
  if (got.dims() != expected.dims()) {
    result.problem =
        absl::StrFormat("its shape is %s, not %s", ToString(got.dims()), ToString(expected.dims()));
    return result;
  }
  const bool integers = !IsFloat(got.dtype()) && !IsFloat(expected.dtype());
  int64_t worst = 0;
  int64_t mismatches = 0;
  result.max_error = 0;
  double worst_excess = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double a = got.DoubleAt(i);
    const double b = expected.DoubleAt(i);
    double excess = a == b || (std::isnan(a) && std::isnan(b)) ? 0 : INFINITY;
    if (std::isfinite(a) && std::isfinite(b)) {
      const double error = integers ? IntegerDistance(got, expected, i) : std::abs(a - b);
      result.max_error = std::max(*result.max_error, error);
      excess = error - (result.atol + result.rtol * std::abs(b));
    } else if (excess > 0) {
      result.max_error = excess;
    }
    if (excess > 0) ++mismatches;
    if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(i, excess);
  }
  if (mismatches == 0) return result;
  result.problem = absl::StrFormat(
      "%d of %d elements differ (rtol %.3g, atol %.3g); the worst, at %s, is %s, not %s",
      mismatches, count, result.rtol, result.atol, FormatPosition(got.dims(), worst),
      ElementText(got, worst), ElementText(expected, worst));
  return result;
}

bool HasNan(const Tensor& tensor) {
  for (int64_t i = 0, count = IsFloat(tensor.dtype()) ? tensor.elements() : 0; i < count; ++i) {
    if (std::isnan(tensor.DoubleAt(i))) return true;
  }
  return false;
}

}  // namespace ferry
