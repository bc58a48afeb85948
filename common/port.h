// The description of a model's input or output.

#pragma once

#include <optional>
#include <string>

#include "common/dtype.h"
#include "common/size.h"
#include "common/tensor.h"

namespace ferry {

struct Port {
  std::string name;
  DType dtype = DType::kFloat32;
  // Before compiling, an output's is what the model declares, which may be nothing.
  Shape shape;
  // The input's value decides a shape or an attribute, so the model is compiled for that value.
  bool needs_value = false;
  // What an input is if the caller leaves it out.
  std::optional<Tensor> default_value;
};

}  // namespace ferry
