#include "compiler/ops/window.h"

#include <utility>

#include "compiler/loop/rewrite.h"
#include "compiler/ops/relations.h"

namespace ferry {

Op WindowOp(std::string name, std::string description) {
  return Op(std::move(name), std::move(description))
      .Attr("strides", Shape())
      .Attr("padding", Shape())
      .Attr("dilation", Shape());
}

Window WindowOf(const Call& c, const std::vector<int>& axes, const Shape& taps, bool ceil_mode,
                int input) {
  const int count = static_cast<int>(axes.size());
  const Shape strides = PositiveNumbers(c, "strides", count);
  const Shape dilation = PositiveNumbers(c, "dilation", count);
  const Shape padding = c.Sizes("padding", 2 * count, 0);
  Window window;
  for (int k = 0; k < count; ++k) {
    WindowAxis w{axes[k],    c.In(input).shape[axes[k]], taps[k], strides[k], dilation[k],
                 padding[k], padding[count + k]};
    const Size slack = w.input + w.pad_before + w.pad_after - ((w.taps - 1) * w.dilation + 1);
    w.output = ceil_mode
                   ? Min(CeilDiv(slack, w.stride) + 1, CeilDiv(w.input + w.pad_before, w.stride))
                   : slack / w.stride + 1;
    window.push_back(w);
  }
  return window;
}

Shape ShapeAfter(const Call& c, const Window& window, int input) {
  Shape shape = c.In(input).shape;
  for (const WindowAxis& w : window) {
    c.RequireAtMost(0, Min(w.pad_before, w.pad_after), "the padding %s is negative",
                    ToString(c.Sizes("padding")));
    c.RequireAtMost(1, w.taps, "the window is empty on axis %d", w.axis);
    c.RequireAtMost(1, w.output, "a window of %s does not fit axis %d of %s with its padding",
                    ToString(w.taps), w.axis, c.Describe(input));
    shape[w.axis] = w.output;
  }
  return shape;
}

Expr ReduceWindow(loop::Opcode combine, const Window& window, const Index& i,
                  const std::function<Expr(const Index& source, const Index& taps)>& term) {
  Index source = i;
  Index taps(window.size());
  const std::function<Expr(size_t, const Expr&)> from = [&](size_t k, const Expr& inside) {
    if (k == window.size()) {
      const Expr value = term(source, taps);
      return IfThenElse(inside, value, Identity(combine, value.dtype()));
    }
    const WindowAxis& w = window[k];
    return Reduce(combine, w.taps, [&](const Expr& tap) {
      taps[k] = tap;
      source[w.axis] = w.Source(i[w.axis], tap);
      return from(k + 1, inside & w.Contains(source[w.axis]));
    });
  };
  return from(0, loop::Bool(true));
}

}  // namespace ferry
