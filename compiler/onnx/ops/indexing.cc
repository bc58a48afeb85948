// Operators that gather from tensors, join them, or pad them.

#include "compiler/onnx/ops/indexing.h"

#include <algorithm>

#include "compiler/onnx/expand.h"
#include "compiler/ops/indexing.h"

namespace ferry::onnx_import {
namespace {

// As in ONNX Runtime, a part that adds nothing need not suit the others' shape.
Value ImportConcat(NodeReader& n) {
  const int axis = n.Axis("axis", n.In(0).rank());
  Values parts = n.inputs();
  const auto is_like_first = [&](Value part) {
    return part.rank() == n.In(0).rank() && part.dtype() == n.In(0).dtype();
  };
  if (std::ranges::all_of(parts, is_like_first))
    std::erase_if(parts, [&](Value part) { return part.shape()[axis] == 0; });
  return Concat(parts.empty() ? n.inputs() : parts, axis);
}

Value ImportGather(NodeReader& n) {
  const Value x = n.In(0);
  const Value indices = n.In(1);
  const int axis = n.Axis("axis", x.rank(), 0);
  const std::optional<Tensor> constant =
      indices.rank() == 0 && IsSigned(indices.dtype()) ? n.known().Constant(indices) : std::nullopt;
  if (!constant) return Apply("gather", {x, indices}, {{"axis", axis}});

  const int64_t index = constant->IntAt(0);
  const Size extent = x.shape()[axis];
  n.RequireAtMost(index < 0 ? -Size(index) : Size(index) + 1, extent,
                  "index %d is out of range for axis %d of %s", index, axis, n.Describe(0));
  return Take(x, axis, index < 0 ? extent + index : index);
}

Value ImportGatherElements(NodeReader& n) {
  return Apply("gather_elements", n.inputs(), {{"axis", n.Axis("axis", n.In(0).rank(), 0)}});
}

Value ImportGatherND(NodeReader& n) {
  const Value x = n.In(0);
  const int batch = n.Axis("batch_dims", std::min(x.rank(), n.In(1).rank()), 0);
  const auto [rows, offsets] = RowsAndOffsets(n, batch);
  return Gather(rows, offsets, 0);
}

Value ImportOneHot(NodeReader& n) {
  if (Product(n.In(2).shape()) != 2) Fail("%s must be two values", n.Describe(2));
  const int rank = n.In(0).rank() + 1;
  const int axis = n.Axis("axis", rank, -1);
  const Size depth = n.scope().SizeFrom(Int64(n.Scalar("depth", n.In(1))));
  const Value indices = Unsqueeze(FromFront(n.In(0), depth), axis);
  return Where(Equal(indices, IotaLike(indices, depth, axis, rank)), Pick(n.In(2), 1),
               Pick(n.In(2), 0));
}

Value ImportReverseSequence(NodeReader& n) {
  n.RequireRank(0, 2);
  const Value x = n.In(0);
  const int batch = n.Axis("batch_axis", 2, 1);
  const int time = n.Axis("time_axis", 2, 0);
  if (batch == time) Fail("\"batch_axis\" and \"time_axis\" must differ");
  n.RequireShape(1, {x.shape()[batch]});
  const Value lengths = AlongAxis(CheckLengths(n.In(1), x.shape()[time]), batch, x.rank());
  const Value steps = IotaLike(lengths, x.shape()[time], time, x.rank());
  const Value sources = Where(Less(steps, lengths), lengths - 1 - steps, steps);
  return Apply("gather_elements", {x, BroadcastTo(sources, x.shape())}, {{"axis", time}});
}

// A width that comes from data may have either sign.
Shape PadWidths(NodeReader& n, int count) {
  if (!n.Has("pads")) Fail("its attribute \"pads\" is missing");
  Shape widths;
  for (const std::optional<Size>& known : n.KnownSizes("pads")) {
    const auto part = [&](double sign) {
      return n.scope().SizeFrom(AtLeast(n.Integer("pads", std::ssize(widths)) * sign, 0));
    };
    const Size added = known ? *known : part(1);
    widths.push_back(known ? added : added - part(-1));
  }
  if (std::ssize(widths) != count)
    Fail("\"pads\" is %s, but must have %d values", ToString(widths), count);
  return widths;
}

Value ImportPad(NodeReader& n) {
  const Value x = n.In(0);
  const std::vector<int> axes = n.Has("axes") ? n.Axes("axes", x.rank()) : AxisRange(0, x.rank());
  const int count = static_cast<int>(axes.size());
  const Shape given = PadWidths(n, 2 * count);
  const Shape none(2 * x.shape().size(), 0);
  Shape pads = none;
  for (int i = 0; i < count; ++i) {
    pads[axes[i]] = given[i];
    pads[x.rank() + axes[i]] = given[count + i];
  }
  const std::string mode = n.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Value value = n.Scalar(n.since() < 11 ? "value" : "constant_value", x);
  if (pads == none) return x;
  Value y =
      Apply("pad", {x, mode == "constant" ? value : Value()}, {{"pads", pads}, {"mode", mode}});
  // Products of sums of found widths have too many terms, so such an axis gets one symbol.
  for (const int axis : axes) {
    if (!DependsOnData(pads[axis] + pads[x.rank() + axis]) || y.shape()[axis].terms().size() < 3)
      continue;
    const Value found = n.scope().Count("extent", {SizeValue(n.graph(), y.shape()[axis])})[0];
    y = SliceAxis(y, axis, 0, found.shape()[0]);
  }
  return y;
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

std::pair<Value, Value> RowsAndOffsets(NodeReader& n, int batch) {
  n.RequireRank(1, batch + 1);
  const Value x = n.In(0);
  const Value indices = n.In(1);
  const std::optional<int64_t> depth = indices.shape().back().constant();
  if (!depth)
    Unsupported("the last size of %s must be known when compiling; fix it with --dim NAME=N",
                n.Describe(1));
  if (!IsInteger(indices.dtype()) || batch + *depth > x.rank())
    Fail("%s cannot index %s", n.Describe(1), n.Describe(0));
  const int last = batch + static_cast<int>(*depth);
  const int rank = indices.rank() - 1;
  Value offsets = Zeros(n.graph(), {DType::kInt64, DropLast(indices.shape(), 1)});
  for (int axis = 0; axis < last; ++axis) {
    const Size& extent = x.shape()[axis];
    offsets = offsets * SizeLike(offsets, extent);
    if (axis < batch) {
      n.RequireEqual(extent, indices.shape()[axis], "%s and %s differ in their batch axes",
                     n.Describe(0), n.Describe(1));
      offsets = offsets + IotaLike(offsets, extent, axis, rank);
      continue;
    }
    offsets = offsets + CheckIndices(FromFront(Take(indices, rank, axis - batch), extent), extent,
                                     absl::StrFormat("an index is out of range for axis %d of %s",
                                                     axis, n.Describe(0)));
  }
  return {Reshape(x, Join({ProductOf(x.shape(), 0, last)}, DropFirst(x.shape(), last))), offsets};
}

Value CheckLengths(Value lengths, const Size& steps) {
  return CheckIndices(
      lengths, steps + 1,
      "a sequence's length is out of range: it must be from 0 to " + ToString(steps));
}

OperatorRows IndexingOperators() {
  return {
      {"Concat", 4, "inputs*", "axis", ImportConcat},
      {"Gather", 1, "data indices", "axis", ImportGather},
      {"GatherElements", 11, "data indices", "axis", ImportGatherElements},
      {"GatherND", 11, "data indices", "", ImportGatherND},
      {"GatherND", 12, "data indices", "batch_dims", ImportGatherND},
      {"OneHot", 9, "indices depth values", "axis", ImportOneHot},
      {"Pad", 2, "data", "mode pads value", ImportPad},
      {"Pad", 11, "data $pads constant_value?", "mode", ImportPad},
      {"Pad", 18, "data $pads constant_value? $axes?", "mode", ImportPad},
      {"ReverseSequence", 10, "input sequence_lens", "batch_axis time_axis", ImportReverseSequence},
      {"Trilu", 14, "input k?", "upper", ImportTrilu},
  };
}

}  // namespace ferry::onnx_import
