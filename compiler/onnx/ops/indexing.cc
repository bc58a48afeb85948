// Operators that take parts of tensors, join them, or pad them.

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
Size FromFront(NodeReader& n, const Size& bound, const Size& extent) {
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
  const auto at_least_zero = [&](const Size& size) {
    return n.known().NeverNegative(size) ? size : Max(size, 0);
  };
  // A step that passes the whole axis takes one element at most, and must stay out of the sizes.
  if (std::abs(step) >= kFar && !extent.constant()) {
    n.RequireAtMost(extent, kFar, "%s is too long to slice", n.Describe(0));
    const Run run = SliceRun(n, start, end, step < 0 ? -1 : 1, extent);
    return {run.begin, Min(run.length, 1)};
  }
  start = FromFront(n, start, extent);
  end = FromFront(n, end, extent);
  if (step < 0) {
    start = Min(at_least_zero(start), extent - 1);
    return {start, at_least_zero(CeilDiv(start - Max(end, -1), -step)), step};
  }
  // The first or last element alone must have the size 1, and not min(n, 1), if it is to broadcast.
  if (!extent.constant() && end - start == 1 && (start == 0 || end == extent)) {
    n.RequireAtMost(1, extent, "%s has no element to take", n.Describe(0));
    return {start, 1};
  }
  start = at_least_zero(start);
  return {start, at_least_zero(CeilDiv(Min(end, extent) - start, step)), step};
}

Value ImportSlice(NodeReader& n) {
  const Value x = n.In(0);
  const Shape starts = n.Sizes("starts");
  const int count = static_cast<int>(starts.size());
  const Shape ends = n.Sizes("ends");
  const std::vector<int64_t> steps = n.Has("steps") ? n.Ints("steps") : Dims(count, 1);
  const std::vector<int> axes = n.Has("axes") ? n.Axes("axes", x.rank()) : AxisRange(0, count);
  n.RequireRank(0, count);
  if (std::ssize(ends) != count || std::ssize(steps) != count || std::ssize(axes) != count) {
    Fail("its starts, ends, axes and steps differ in length");
  }
  std::vector<Run> runs;
  runs.reserve(count);
  for (int i = 0; i < count; ++i) {
    runs.push_back(SliceRun(n, starts[i], ends[i], steps[i], x.shape()[axes[i]]));
  }
  return Slice(x, axes, runs);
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

Value ImportConcat(NodeReader& n) {
  const int axis = n.Axis("axis", n.In(0).rank());
  return n.inputs().size() == 1 ? n.In(0) : Apply("concat", n.inputs(), {{"axis", axis}});
}

Value ImportGather(NodeReader& n) {
  const Value x = n.In(0);
  const Value indices = n.In(1);
  const int axis = n.Axis("axis", x.rank(), 0);
  const std::optional<Tensor> constant =
      indices.rank() == 0 && IsSigned(indices.dtype()) ? n.known().Constant(indices) : std::nullopt;
  if (!constant) return Apply("gather", {x, indices}, {{"axis", axis}});

  const int64_t index = constant->IntAt(0);
  Shape shape = x.shape();
  const Size extent = shape[axis];
  n.RequireAtMost(index < 0 ? -Size(index) : Size(index) + 1, extent,
                  "index %d is out of range for axis %d of %s", index, axis, n.Describe(0));
  shape.erase(shape.begin() + axis);
  return Reshape(Slice(x, {axis}, {{index < 0 ? extent + index : index, 1}}), shape);
}

Value ImportGatherElements(NodeReader& n) {
  return Apply("gather_elements", n.inputs(), {{"axis", n.Axis("axis", n.In(0).rank(), 0)}});
}

Value ImportPad(NodeReader& n) {
  const Value x = n.In(0);
  const std::vector<int> axes = n.Has("axes") ? n.Axes("axes", x.rank()) : AxisRange(0, x.rank());
  const int count = static_cast<int>(axes.size());
  if (!n.Has("pads")) Fail("its attribute \"pads\" is missing");
  const Shape given = n.Sizes("pads", 2 * count, 0);
  const Shape none(2 * x.shape().size(), 0);
  Shape pads = none;
  for (int i = 0; i < count; ++i) {
    pads[axes[i]] = given[i];
    pads[x.rank() + axes[i]] = given[count + i];
  }
  const std::string mode = n.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Value value = n.Scalar(n.since() < 11 ? "value" : "constant_value", x);
  if (pads == none) return x;
  return Apply("pad", {x, mode == "constant" ? value : Value()}, {{"pads", pads}, {"mode", mode}});
}

Value ImportTrilu(NodeReader& n) {
  n.RequireRank(0, 2);
  const Value x = n.In(0);
  const Size& rows = x.shape().end()[-2];
  const Value row = Reshape(n.graph().Add("iota", {}, {{"count", rows}}), {rows, 1});
  const Value diagonal = n.graph().Add("iota", {}, {{"count", x.shape().back()}}) - row;
  const Value k = n.Has("k") ? n.Scalar("k", diagonal) : ScalarLike(diagonal, 0);
  const Value keep = Apply(n.Flag("upper", true) ? "greater_equal" : "less_equal", {diagonal, k});
  return Apply("where", {keep, x, ScalarLike(x, 0)});
}

}  // namespace

OperatorRows IndexingOperators() {
  constexpr int kAny = OperatorRow::kAnyCount;
  return {
      {"Concat", 4, "inputs*", "axis", ImportConcat},
      {"Gather", 1, "data indices", "axis", ImportGather},
      {"GatherElements", 11, "data indices", "axis", ImportGatherElements},
      {"Pad", 2, "data", "mode pads value", ImportPad},
      {"Pad", 11, "data $pads constant_value?", "mode", ImportPad},
      {"Pad", 18, "data $pads constant_value? $axes?", "mode", ImportPad},
      {"Slice", 1, "data", "starts ends axes", ImportSlice},
      {"Slice", 10, "data $starts $ends $axes? $steps?", "", ImportSlice},
      {"Split", 2, "input", "axis split", ImportSplit, kAny},
      {"Split", 13, "input $split?", "axis", ImportSplit, kAny},
      {"Split", 18, "input $split?", "axis num_outputs", ImportSplit, kAny},
      {"Trilu", 14, "input k?", "upper", ImportTrilu},
  };
}

}  // namespace ferry::onnx_import
