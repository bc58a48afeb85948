// Winograd's convolution for 3x3 kernels. A tile of m outputs along one axis is A (G w * B x),
// where G evaluates the kernel as a polynomial at m + 2 points, and A and B are the transposes of
// evaluating and interpolating there.

#pragma once

#include <span>
#include <vector>

#include "compiler/graph/graph.h"

namespace ferry {

// By rows.
using Coefficients = std::vector<std::vector<double>>;

// Each takes the m + 1 finite points; the last is infinity.
Coefficients WeightMatrix(std::span<const double> points);  // G
Coefficients InputMatrix(std::span<const double> points);   // B
Coefficients OutputMatrix(std::span<const double> points);  // A

// Multiplies each of the first two axes of `x` by the matrix.
Value TransformAxes(const Coefficients& matrix, Value x);

}  // namespace ferry
