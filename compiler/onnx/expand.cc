#include "compiler/onnx/expand.h"

#include <algorithm>
#include <limits>

namespace ferry::onnx_import {

Value IsInfinite(Value x) {
  return Apply("equal",
               {Apply("abs", {x}), ScalarLike(x, std::numeric_limits<double>::infinity())});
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
