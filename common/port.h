// The description of a model's input or output.

#pragma once

#include <string>

#include "common/dtype.h"
#include "common/size.h"

namespace ferry {

struct Port {
  std::string name;
  DType dtype = DType::kFloat32;
  // Before compiling, an output's is what the model declares, which may be nothing.
  Shape shape;
  // The input's value decides a shape or an attribute, so the model is compiled for that value.
  bool needs_value = false;
};

}  // namespace ferry
