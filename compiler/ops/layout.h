// Layouts: names for the axes of a tensor, such as NCHW or NCHW8c. A capital is an axis, and `8c`
// is a block of 8 split from `C`.
//
// An operator that takes a layout is written for channels first alone, between changes of layout.
// Those are plain reshapes and transposes, which the pass AssignLayouts then cancels.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/graph/op.h"

namespace ferry {

struct Layout {
  struct Axis {
    char letter;        // Always the capital.
    int64_t block = 0;  // 0 for the capital's own axis.
    bool operator==(const Axis&) const = default;
  };

  // The capitals, in order.
  std::string Letters() const;
  bool HasBlocks() const { return Letters().size() < axes.size(); }
  bool operator==(const Layout&) const = default;

  std::vector<Axis> axes;
};

// The layout that an attribute names. Its capitals must be `letters`, in any order, if any are
// given; an empty attribute then stands for those.
Layout LayoutOf(const Call& c, std::string_view attr, const std::string& letters = "");

// The layout of the first input in the attribute "layout": a batch, channels, and from `least` to
// `most` spatial axes. It is channels first by default.
Layout DataLayout(const Call& c, int least = 1, int most = 3);

// "NC", "NCW", "NCHW" or "NCDHW".
std::string ChannelsFirst(int spatial_axes);

// An input whose layout is `from`, with its axes whole and in the order of `letters`.
Value FromLayout(const Call& c, int input, const Layout& from, const std::string& letters);
// The reverse. Throws Error if a block does not divide its axis.
Value ToLayout(const Call& c, Value x, const std::string& letters, const Layout& to);

// Applies a function of channels-first tensors to the first input, which is in `layout`.
Value InChannelsFirst(const Call& c, const Layout& layout,
                      const std::function<Value(Value)>& apply);

// An input with one value for each channel of `x`, which is channels first, shaped to broadcast.
Value PerChannel(const Call& c, int input, Value x);

}  // namespace ferry
