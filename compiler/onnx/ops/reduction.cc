// Reductions, and the positions of extremes.

#include <algorithm>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/normalization.h"

namespace ferry::onnx_import {
namespace {

using Axes = std::vector<int>;
// Reduces over axes, of which there may be none, and keeps them with size 1.
using Reducer = std::function<Value(Value x, const Axes& axes)>;

Reducer Plain(std::string_view op) {
  return [=](Value x, const Axes& axes) { return Reduce(op, x, axes); };
}

Value ToFloat(Value x) { return IsFloat(x.dtype()) ? Widen(x) : Cast(x, DType::kFloat64); }

Value L1(Value x, const Axes& axes) { return Sum(Apply("abs", {x}), axes); }

Value SumSquare(Value x, const Axes& axes) {
  const Value wide = Widen(x);
  return Sum(wide * wide, axes);
}

// Its gradient at 0 is 0.
Value L2(Value x, const Axes& axes) {
  const Value sum = SumSquare(ToFloat(x), axes);
  return Apply("sqrt", {ExceptWhere(Equal(sum, ScalarLike(sum, 0)), sum)});
}

Value LogSum(Value x, const Axes& axes) { return Apply("log", {Sum(ToFloat(x), axes)}); }

// Taking out the largest keeps exp from overflowing. An infinite one would leave a NaN.
Value LogSumExp(Value x, const Axes& axes) {
  x = ToFloat(x);
  const Value largest = Reduce("reduce_max", x, axes);
  const Value shift = Apply("where", {IsInfinite(largest), ScalarLike(x, 0), largest});
  return LogSum(Apply("exp", {x - shift}), axes) + shift;
}

Value DropUnlessKept(NodeReader& n, Value reduced, const Axes& axes) {
  if (n.Flag("keepdims", true)) return reduced;
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(reduced.shape()[axis]);
  }
  return Reshape(reduced, shape);
}

ImportFunction Reduction(const Reducer& reducer) {
  return [=](NodeReader& n) {
    const Value x = n.In(0);
    Axes axes = n.Has("axes") ? n.Axes("axes", x.rank()) : Axes();
    if (!n.Flag("noop_with_empty_axes") && axes.empty()) axes = AxisRange(0, x.rank());
    std::ranges::sort(axes);
    return DropUnlessKept(n, Cast(reducer(x, axes), x.dtype()), axes);
  };
}

ImportFunction Position(std::string_view op) {
  return [=](NodeReader& n) {
    const int axis = n.Axis("axis", n.In(0).rank(), 0);
    const Attrs attrs = {{"axis", axis}, {"last", n.Flag("select_last_index")}};
    return DropUnlessKept(n, Apply(op, n.inputs(), attrs), {axis});
  };
}

ImportFunction GlobalPool(std::string_view op) {
  return [=](NodeReader& n) {
    n.RequireRank(0, 2);
    return Reduce(op, n.In(0), AxisRange(2, n.In(0).rank()));
  };
}

Value ImportGlobalLpPool(NodeReader& n) {
  n.RequireRank(0, 2);
  return LpNorm(n, [&](Value powers) { return Sum(powers, AxisRange(2, powers.rank())); });
}

ImportFunction Cumulative(std::string_view reduction) {
  return [=](NodeReader& n) {
    const int axis = n.Axis("axis", n.In(0).rank());
    const auto in_order = [&](Value v) { return n.Flag("reverse") ? Flip(v, axis) : v; };
    Value x = in_order(n.In(0));
    if (n.Flag("exclusive")) {
      const Size extent = x.shape()[axis];
      const Value start =
          BroadcastTo(ScalarLike(x, reduction == "mul" ? 1 : 0), Replace(x.shape(), axis, {1}));
      x = SliceAxis(Concat({start, x}, axis), axis, 0, extent);
    }
    return in_order(
        Apply("accumulate", {x}, {{"axis", axis}, {"reduction", std::string(reduction)}}));
  };
}

}  // namespace

OperatorRows ReductionOperators() {
  OperatorRows rows = {
      {"ArgMax", 1, "data", "axis keepdims", Position("arg_max")},
      {"ArgMax", 12, "data", "axis keepdims select_last_index", Position("arg_max")},
      {"ArgMin", 1, "data", "axis keepdims", Position("arg_min")},
      {"ArgMin", 12, "data", "axis keepdims select_last_index", Position("arg_min")},
      {"CumProd", 26, "x $axis", "exclusive reverse", Cumulative("mul")},
      {"CumSum", 11, "x $axis", "exclusive reverse", Cumulative("add")},
      {"GlobalAveragePool", 1, "X", "", GlobalPool("reduce_mean")},
      {"GlobalLpPool", 2, "X", "p", ImportGlobalLpPool},
      {"GlobalMaxPool", 1, "X", "", GlobalPool("reduce_max")},
  };
  // `moved` is the opset at which the axes became an input.
  const auto add = [&](std::string_view op, int moved, const Reducer& reducer) {
    rows.push_back({op, 1, "data", "axes keepdims", Reduction(reducer)});
    rows.push_back({op, moved, "data $axes?", "keepdims noop_with_empty_axes", Reduction(reducer)});
  };
  add("ReduceL1", 18, L1);
  add("ReduceL2", 18, L2);
  add("ReduceLogSum", 18, LogSum);
  add("ReduceLogSumExp", 18, LogSumExp);
  add("ReduceMax", 18, Plain("reduce_max"));
  add("ReduceMean", 18, Plain("reduce_mean"));
  add("ReduceMin", 18, Plain("reduce_min"));
  add("ReduceProd", 18, Plain("reduce_prod"));
  add("ReduceSum", 13, Sum);
  add("ReduceSumSquare", 18, SumSquare);
  return rows;
}

}  // namespace ferry::onnx_import
