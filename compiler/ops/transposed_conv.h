// Transposed convolution, as an ordinary one.

#pragma once

#include "compiler/ops/window.h"

namespace ferry {

// Takes the result of a conv by `w` over `window` back to the shape of its input.
Value TransposedConv(Value y, Value w, const Window& window, int64_t groups);

}  // namespace ferry
