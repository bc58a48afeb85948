// Summaries of timings that assume nothing of their distribution. Samples may be in any order, and
// none at all give NaN.

#pragma once

#include <span>

namespace ferry {

// `percent` runs from 0, the least sample, to 100, the greatest, and is linear between neighbours.
double Percentile(std::span<const double> samples, double percent);

double Median(std::span<const double> samples);

struct Interval {
  double low = 0;
  double high = 0;
};

// The narrowest pair of order statistics, as far from either end, that holds the true median with
// a probability of at least 95%. Under six samples no pair does, and this is their whole range.
Interval MedianInterval95(std::span<const double> samples);

}  // namespace ferry
