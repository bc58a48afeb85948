// Whether a tensor is, element by element, close enough to the one that was expected.

#pragma once

#include <optional>
#include <string>

#include "common/tensor.h"

namespace ferry {

// An element passes if |got - expected| <= atol + rtol * |expected|. What is absent follows from
// the precision and the size of the expected values; docs/cli.md has the table. Integers get no
// rtol, and bools neither.
struct Tolerance {
  std::optional<double> rtol;
  std::optional<double> atol;
  // Values were rounded to float16 on the way, whatever the type of the result.
  bool through_float16 = false;
  // Multiplies the defaults.
  double slack = 1;
  // Adds to the default atol, for integers too: how far apart two right results may be, where a
  // quantised value may round either way.
  double flips = 0;
  // The same, for 8-bit integers alone.
  double byte_flips = 0;
};

struct Difference {
  // Empty if the tensors agree, and otherwise how they differ.
  std::string problem;
  // Infinite if a NaN or an infinity is on one side alone. Absent if the shapes differ.
  std::optional<double> max_error;
  // Those that were applied.
  double rtol = 0;
  double atol = 0;

  bool ok() const { return problem.empty(); }
};

// Values are compared, whatever their types. NaN agrees only with NaN, and an infinity with itself.
Difference Compare(const Tensor& got, const Tensor& expected, const Tolerance& tolerance);

bool HasNan(const Tensor& tensor);

}  // namespace ferry
