// Operators that take runs of elements along axes.

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// No axis is this long, and sums of numbers this large still do not overflow.
constexpr int64_t kEndless = int64_t{1} << 60;
// Exporters write "to the end" as this, or as the largest int32 or int64.
constexpr int64_t kFar = 1'000'000'000;

// The elements that a slice takes from one axis.
struct Run {
  Size begin, length;
  int64_t step = 1;
};

Value Slice(Value x, const std::vector<int>& axes, const std::vector<Run>& runs) {
  Shape begin(x.rank(), 0);
  Shape shape = x.shape();
  Shape step(x.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    begin[axes[i]] = runs[i].length == 0 ? 0 : runs[i].begin;
    shape[axes[i]] = runs[i].length;
    step[axes[i]] = runs[i].length == 0 || runs[i].length == 1 ? 1 : runs[i].step;
  }
  if (shape == x.shape() && begin == Shape(x.rank(), 0) && step == Shape(x.rank(), 1)) return x;
  return Apply("slice", {x}, {{"begin", begin}, {"shape", shape}, {"step", step}});
}

// A start or end of a slice, counted from the front. It may lie outside the axis.
Size BoundFromFront(NodeReader& n, const Size& bound, const Size& extent) {
  if (bound.constant()) {
    const int64_t number = std::clamp(bound.offset(), -kEndless, kEndless);
    if (std::abs(number) < kFar || extent.constant()) return number < 0 ? extent + number : number;
    if (std::abs(number) < kEndless) {
      n.RequireAtMost(extent + 1, std::abs(number), "%s is too long to slice", n.Describe(0));
    }
    return number < 0 ? Size(-1) : extent;
  }
  if (n.known().NeverNegative(bound)) return bound;
  if (n.known().NeverNegative(-bound)) {
    n.RequireAtMost(bound, -1, "the bound %s must be negative", ToString(bound));
    return extent + bound;
  }
  n.RequireAtMost(0, bound, "the bound %s must not be negative", ToString(bound));
  return bound;
}

Run SliceRun(NodeReader& n, Size start, Size end, int64_t step, const Size& extent) {
  if (step == 0) Fail("a step is 0");
  step = std::clamp(step, -kEndless, kEndless);
  const auto at_least_zero = [&](const Size& size) { return AtLeastZero(n.scope(), size); };
  // A step that passes the whole axis takes one element at most, and must stay out of the sizes.
  if (std::abs(step) >= kFar && !extent.constant()) {
    n.RequireAtMost(extent, kFar, "%s is too long to slice", n.Describe(0));
    const Run run = SliceRun(n, start, end, step < 0 ? -1 : 1, extent);
    return {run.begin, Min(run.length, 1)};
  }
  start = BoundFromFront(n, start, extent);
  end = BoundFromFront(n, end, extent);
  if (step < 0) {
    start = Min(at_least_zero(start), extent - 1);
    return {start, at_least_zero(CeilDiv(start - Max(end, -1), -step)), step};
  }
  // The first or last element alone must have the size 1, and not min(n, 1), if it is to broadcast.
  if (!extent.constant() && end - start == 1 && (start == 0 || end == extent)) {
    if (DependsOnData(extent)) return {at_least_zero(start), Min(extent, 1)};
    n.RequireAtMost(1, extent, "%s has no element to take", n.Describe(0));
    return {start, 1};
  }
  start = at_least_zero(start);
  return {start, at_least_zero(CeilDiv(Min(end, extent) - start, step)), step};
}

// Takes one axis of a slice whose bounds only the run can tell.
Value SliceByData(Scope& scope, Value x, int axis, Value start, Value end, Value step) {
  const Value extent = SizeLike(start, x.shape()[axis]);
  const Value back = Int64(Below(step, 0));
  step = Clamp(step, -kEndless, kEndless);
  start = Smaller(AtLeast(FromFront(start, x.shape()[axis]), 0), extent - back);
  end = Clamp(FromFront(end, x.shape()[axis]), -back, extent - back);
  return Gather(x, start + Iota(x.graph(), scope.SizeFrom(StepsWithin(end - start, step))) * step,
                axis);
}

Value ImportSlice(NodeReader& n) {
  Value x = n.In(0);
  const std::vector<std::optional<Size>> starts = n.KnownSizes("starts");
  const int count = static_cast<int>(starts.size());
  const std::vector<std::optional<Size>> ends = n.KnownSizes("ends");
  const auto steps =
      n.Has("steps") ? n.KnownSizes("steps") : std::vector<std::optional<Size>>(count, 1);
  const std::vector<int> axes = n.Has("axes") ? n.Axes("axes", x.rank()) : AxisRange(0, count);
  n.RequireRank(0, count);
  if (std::ssize(ends) != count || std::ssize(steps) != count || std::ssize(axes) != count) {
    Fail("its starts, ends, axes and steps differ in length");
  }
  // No assumption can be made of the sign of a size that the run finds.
  const auto is_plain = [&](const std::optional<Size>& bound) {
    return bound && (!DependsOnData(*bound) || n.known().NeverNegative(*bound));
  };
  std::vector<int> plain_axes;
  std::vector<Run> runs;
  for (int i = 0; i < count; ++i) {
    if (is_plain(starts[i]) && is_plain(ends[i]) && steps[i] && steps[i]->constant()) {
      plain_axes.push_back(axes[i]);
      runs.push_back(SliceRun(n, *starts[i], *ends[i], steps[i]->offset(), x.shape()[axes[i]]));
      continue;
    }
    const Value step = n.Has("steps") ? n.Integer("steps", i) : SizeValue(n.graph(), 1);
    x = SliceByData(n.scope(), x, axes[i], n.Integer("starts", i), n.Integer("ends", i), step);
  }
  return Slice(x, plain_axes, runs);
}

Shape SplitLengths(NodeReader& n, const Size& extent) {
  const int count = n.output_count();
  if (count == 0) Fail("it has no outputs");
  if (n.Has("split")) return n.Sizes("split", count, 0);
  Shape lengths(count, CeilDiv(extent, count));
  if (!n.Has("num_outputs")) return lengths;
  if (n.Int("num_outputs") != count) {
    Fail("\"num_outputs\" is %d, but it has %d outputs", n.Int("num_outputs"), count);
  }
  lengths.back() = extent - (count - 1) * lengths.front();
  return lengths;
}

Values ImportSplit(NodeReader& n) {
  const Value x = n.In(0);
  const int axis = n.Axis("axis", x.rank(), 0);
  const Shape lengths = SplitLengths(n, x.shape()[axis]);
  const std::string problem = absl::StrFormat("axis %d of %s does not split into %s", axis,
                                              n.Describe(0), ToString(lengths));
  n.RequireEqual(std::accumulate(lengths.begin(), lengths.end(), Size()), x.shape()[axis], "%s",
                 problem);
  for (const Size& length : lengths) n.RequireAtMost(0, length, "%s", problem);
  Values parts;
  Size begin = 0;
  for (const Size& length : lengths) {
    parts.push_back(Slice(x, {axis}, {{begin, length}}));
    begin = begin + length;
  }
  return parts;
}

Value ImportCenterCropPad(NodeReader& n) {
  const Value x = n.In(0);
  const std::vector<int> axes = n.Has("axes") ? n.Axes("axes", x.rank()) : AxisRange(0, x.rank());
  const Shape sizes = n.Sizes("shape", static_cast<int>(axes.size()), 0);
  Value y = x;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Size growth = sizes[k] - x.shape()[axes[k]];
    const Size before = Max(growth, 0) / 2 - Max(-growth, 0) / 2;
    y = PadAxis(y, axes[k], before, growth - before);
  }
  return y;
}

}  // namespace

OperatorRows SliceOperators() {
  constexpr int kAny = OperatorRow::kAnyCount;
  return {
      {"CenterCropPad", 18, "input_data $shape", "axes", ImportCenterCropPad},
      {"Slice", 1, "data", "starts ends axes", ImportSlice},
      {"Slice", 10, "data starts ends $axes? steps?", "", ImportSlice},
      {"Split", 2, "input", "axis split", ImportSplit, kAny},
      {"Split", 13, "input $split?", "axis", ImportSplit, kAny},
      {"Split", 18, "input $split?", "axis num_outputs", ImportSplit, kAny},
  };
}

}  // namespace ferry::onnx_import
