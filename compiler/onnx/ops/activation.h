// Activation functions, which some layers name in an attribute.

#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {

struct Activation {
  std::string_view name;
  // The parameters that it takes: none, the first, or both.
  std::vector<double> defaults;
  Value (*function)(Value x, double alpha, double beta);

  // Parameters that are left out take their defaults.
  Value operator()(Value x, std::vector<double> parameters = {}) const;
};

// By the name of its operator, in any case. Throws Error.
const Activation& FindActivation(std::string_view name);

}  // namespace ferry::onnx_import
