// The discrete Fourier transform, as matrix products.

#pragma once

#include "compiler/onnx/scope.h"

namespace ferry::onnx_import {

// With no imaginary part, it is real.
struct Complex {
  Value real, imaginary;

  // Applies a linear function to each part.
  template <typename Function>
  Complex Map(const Function& function) const {
    return {function(real), imaginary ? function(imaginary) : imaginary};
  }
};

// The first `count` frequencies of the last axis.
Complex Fourier(Scope& scope, const Complex& x, const Size& count);

}  // namespace ferry::onnx_import
