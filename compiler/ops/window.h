// The sliding window that convolutions and pools share.

#pragma once

#include <functional>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry {

struct WindowAxis {
  int axis;  // Of the input, and of the result.
  Size input, taps, stride, dilation, pad_before, pad_after, output;

  // Where a tap of the window at `position` falls in the input; it may be outside.
  Expr Source(const Expr& position, const Expr& tap) const {
    return position * stride + tap * dilation - pad_before;
  }
  Expr Contains(const Expr& source) const { return (source >= 0) & (source < input); }
  // The first tap of the window at `position` that falls at `bound` or beyond, or else `taps`.
  Expr FirstTapFrom(const Expr& position, const Size& bound) const {
    return Clamp((bound - Source(position, 0) + dilation - 1) / dilation, 0, taps);
  }
};

using Window = std::vector<WindowAxis>;

// Declares the attributes "strides", "padding" and "dilation".
Op WindowOp(std::string name, std::string description);

// The window that those attributes give over the `axes` of an input. With `ceil_mode`, a
// last window may overhang the padding, provided that it starts before it.
Window WindowOf(const Call& c, const std::vector<int>& axes, const Shape& taps,
                bool ceil_mode = false, int input = 0);

// For type relations: tests the window, and returns the input's shape after it.
Shape ShapeAfter(const Call& c, const Window& window, int input = 0);

// Joins term(source, taps) over the taps that fall inside the input. `source` is `i` with the
// window's axes moved to the tap.
Expr ReduceWindow(loop::Opcode combine, const Window& window, const Index& i,
                  const std::function<Expr(const Index& source, const Index& taps)>& term);

}  // namespace ferry
