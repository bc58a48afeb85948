#include "compiler/ops/transposed_conv.h"

#include <algorithm>

#include "compiler/graph/builder.h"

namespace ferry {
namespace {

Value BySpreading(Value y, Value w, const Window& window, int64_t groups) {
  // Each element of y goes where its window ends, and the window, reversed, then finds it.
  Shape begin = {0, 0};
  Shape shape = {y.shape()[0], y.shape()[1]};
  Shape step = {1, 1};
  Shape dilation;
  Shape last_tap = {0, 0};
  for (const WindowAxis& axis : window) {
    const Size reach = (axis.taps - 1) * axis.dilation;
    begin.push_back(reach - axis.pad_before);
    shape.push_back(axis.input + reach);
    step.push_back(axis.stride);
    dilation.push_back(axis.dilation);
    last_tap.push_back(axis.taps - 1);
  }
  const Value spread = Apply("spread", {y}, {{"begin", begin}, {"shape", shape}, {"step", step}});
  const Shape taps = DropFirst(w.shape(), 2);
  const Value reversed = Apply(
      "slice", {w},
      {{"begin", last_tap}, {"shape", w.shape()}, {"step", Join({1, 1}, Shape(taps.size(), -1))}});
  const Size inputs = w.shape()[0] / groups;
  const Value swapped = SwapAxes(Reshape(reversed, Replace(w.shape(), 0, {groups, inputs})), 1, 2);
  return Apply("conv", {spread, Reshape(swapped, Join({groups * w.shape()[1], inputs}, taps))},
               {{"dilation", dilation}, {"groups", groups}});
}

// Of the result, element q*stride + r takes only the taps r, r + stride... So one convolution with
// a channel for each such phase r gives them all, and multiplies no zeros.
Value ByPhases(Value y, Value w, const Window& window, int64_t groups) {
  const int count = static_cast<int>(window.size());
  const Size inputs = w.shape()[0] / groups;
  const Size outputs = w.shape()[1];
  // The weight as [groups, inputs, outputs, (tap, phase)...], and the order that takes that to
  // [groups, phases..., outputs, inputs, taps...].
  Shape split = {groups, inputs, outputs};
  Permutation order = {0};
  Shape taps;
  Shape phases;
  for (const WindowAxis& axis : window) {
    taps.push_back(CeilDiv(axis.taps, axis.stride));
    phases.push_back(axis.stride);
    w = PadAxis(w, axis.axis, 0, taps.back() * axis.stride - axis.taps);
    split = Join(split, {taps.back(), axis.stride});
    order.push_back(2 * axis.axis);
  }
  w = Reshape(w, split);
  order = Join(order, {2, 1});
  Shape padding(2 * window.size());
  for (int k = 0; k < count; ++k) {
    order.push_back(3 + (2 * k));
    w = Flip(w, order.back());
    padding[k] = padding[count + k] = taps[k] - 1;
  }
  w = Reshape(Transpose(w, order), Join({groups * Product(phases) * outputs, inputs}, taps));
  const Permutation channels_last = ChannelsLast(y.rank());
  const Value packed =
      Transpose(Apply("conv", {y, w}, {{"padding", padding}, {"groups", groups}}), channels_last);

  // From [N, places..., groups, phases..., outputs] to [N, (place, phase)..., groups, outputs].
  Permutation shuffle = {0};
  Shape whole = {y.shape()[0]};
  for (int k = 0; k < count; ++k) {
    shuffle = Join(shuffle, {1 + k, 2 + count + k});
    whole.push_back(packed.shape()[1 + k] * phases[k]);
  }
  const Value phased =
      Reshape(packed, Join(Join(DropLast(packed.shape(), 1), {groups}), Join(phases, {outputs})));
  Value x = Reshape(Transpose(phased, Join(shuffle, {1 + count, 2 + (2 * count)})),
                    Join(whole, {groups * outputs}));
  for (int k = 0; k < count; ++k) {
    const WindowAxis& axis = window[k];
    const Size after = axis.pad_before + axis.input - whole[1 + k];
    x = ProvablyAtMost(after, 0) ? SliceAxis(x, 1 + k, axis.pad_before, axis.input)
                                 : PadAxis(x, 1 + k, -axis.pad_before, after);
  }
  return Transpose(x, Inverse(channels_last));
}

}  // namespace

Value TransposedConv(Value y, Value w, const Window& window, int64_t groups) {
  const bool has_phases =
      std::ranges::any_of(window, [](const WindowAxis& axis) { return axis.stride != 1; }) &&
      std::ranges::all_of(window, [](const WindowAxis& axis) {
        return axis.dilation == 1 && axis.taps.constant();
      });
  // Spreading keeps a depthwise convolution so.
  const bool is_depthwise = groups > 1 && w.shape()[0] == groups;
  return has_phases && !is_depthwise ? ByPhases(y, w, window, groups)
                                     : BySpreading(y, w, window, groups);
}

}  // namespace ferry
