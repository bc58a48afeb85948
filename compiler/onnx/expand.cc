#include "compiler/onnx/expand.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ferry::onnx_import {

Value Apply(std::string_view op, const Values& inputs, Attrs attrs) {
  return inputs.front().graph().Add(op, inputs, std::move(attrs));
}

Value Widen(Value x) { return Cast(x, ComputeType(x.dtype())); }

Value SizeValue(Graph& graph, const Size& size) {
  if (size.constant())
    return graph.AddConstant(Tensor::FromInts(DType::kInt64, {}, {size.offset()}));
  return Reshape(graph.Add("sizes", {}, {{"values", Shape{size}}}), {});
}

Value BroadcastTo(Value x, const Shape& shape) {
  return x.shape() == shape ? x : Apply("broadcast_to", {x}, {{"shape", shape}});
}

Value IsInfinite(Value x) {
  return Apply("equal",
               {Apply("abs", {x}), ScalarLike(x, std::numeric_limits<double>::infinity())});
}

std::vector<int> AxisRange(int first, int last) {
  std::vector<int> axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Size ProductOf(const Shape& shape, int first, int last) {
  return Product({shape.begin() + first, shape.begin() + last});
}

Value AlongChannels(Value vector, Value x) {
  Shape shape(std::max(x.rank() - 1, 1), 1);
  if (x.rank() > 1) shape[0] = x.shape()[1];
  const std::string problem = absl::StrFormat("%s must have one value for each channel of %s",
                                              ToString(vector.type()), ToString(x.type()));
  if (vector.rank() != 1) Fail("%s", problem);
  x.graph().Require({vector.shape()[0], Check::Relation::kEqual, shape[0], problem});
  shape[0] = vector.shape()[0];
  return Reshape(vector, shape);
}

}  // namespace ferry::onnx_import
