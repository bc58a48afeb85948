// Operators that choose elements by their values, with the routines of common/routines.h.

#include <cmath>
#include <utility>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

Value ImportNonZero(NodeReader& n) {
  // ONNX Runtime takes a scalar for a vector of one.
  return n.scope().Count("nonzero", {ExpandRank(Cast(n.In(0), DType::kBool), 1)})[0];
}

// The input and its "axis", or with none, the input as a vector.
std::pair<Value, int> AlongAxisOrFlat(NodeReader& n) {
  const Value x = n.In(0);
  if (n.Has("axis")) return {x, n.Axis("axis", x.rank())};
  return {Reshape(x, {Product(x.shape())}), 0};
}

Value ImportCompress(NodeReader& n) {
  n.RequireRank(1, 1, 1);
  const auto [x, axis] = AlongAxisOrFlat(n);
  const Value condition = SliceAxis(n.In(1), 0, 0, Min(n.In(1).shape()[0], x.shape()[axis]));
  return Gather(x, Squeeze(n.scope().Count("nonzero", {condition})[0], 0), axis);
}

Values ImportUnique(NodeReader& n) {
  const auto [x, axis] = AlongAxisOrFlat(n);
  const Value rows =
      Reshape(MoveAxis(x, axis, 0), {x.shape()[axis], Product(Replace(x.shape(), axis, {}))});
  const Values places =
      n.scope().Count("unique_rows", {rows}, {{"sorted", n.Flag("sorted", true)}});
  return Join({Gather(x, places[0], axis)}, places);
}

Values ImportTopK(NodeReader& n) {
  n.Ignore("sorted");  // They always are.
  const Value x = n.In(0);
  const int axis = n.Axis("axis", x.rank(), -1);
  const int last = x.rank() - 1;
  const Size k = n.SizeOf("k");
  const Value chosen = Apply("top_indices", {MoveAxis(x, axis, last), SizeValue(n.graph(), k)},
                             {{"count", k}, {"largest", n.Flag("largest", true)}});
  const Value indices = MoveAxis(chosen, last, axis);
  return {Apply("gather_elements", {x, indices}, {{"axis", axis}}), indices};
}

Value ImportNonMaxSuppression(NodeReader& n) {
  const auto limit = [&](std::string_view name, double otherwise, DType dtype) {
    const Value fallback = Number(n.graph(), otherwise, dtype);
    return n.Has(name) && Product(n.Named(name).shape()) != 0 ? n.Scalar(name, fallback) : fallback;
  };
  const Values inputs = {n.In(0), n.In(1), limit("max_output_boxes_per_class", 0, DType::kInt64),
                         limit("iou_threshold", 0, DType::kFloat32),
                         limit("score_threshold", -HUGE_VAL, DType::kFloat32)};
  return n.scope().Count("non_max_suppression", inputs,
                         {{"centred", n.Flag("center_point_box")}})[0];
}

}  // namespace

OperatorRows SelectionOperators() {
  return {
      {"Compress", 9, "input condition", "axis", ImportCompress},
      {"NonMaxSuppression", 10,
       "boxes scores max_output_boxes_per_class? iou_threshold? score_threshold?",
       "center_point_box", ImportNonMaxSuppression},
      {"NonZero", 9, "X", "", ImportNonZero},
      {"TopK", 1, "X", "axis k", ImportTopK, 2},
      {"TopK", 10, "X k", "axis", ImportTopK, 2},
      {"TopK", 11, "X k", "axis largest sorted", ImportTopK, 2},
      {"Unique", 11, "X", "axis sorted", ImportUnique, 4},
  };
}

}  // namespace ferry::onnx_import
