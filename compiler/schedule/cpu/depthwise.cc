// The generator of depthwise convolutions over two axes. One task makes one row of the result, in
// tiles of several pixels by one vector of channels. Such a convolution is bound by its loads, so
// a tile loads each input and each tap once, and uses it for every pixel that needs it.

#include <algorithm>
#include <map>

#include "compiler/ops/contraction.h"
#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/cpu/strips.h"

namespace ferry::cpu {
namespace {

constexpr int64_t kMaxTilePixels = 8;
// A row of taps is unrolled and held in registers.
constexpr int64_t kMaxRowTaps = 16;

class Generator {
 public:
  Generator(const FusedKernel& fused, const Target& target)
      : fused_(fused),
        node_(*fused.anchor()),
        shape_(node_.types[0].shape),
        down_(DepthwiseWindow(Call(node_))[0]),
        across_(DepthwiseWindow(Call(node_))[1]),
        dtype_(ComputeType(node_.types[0].dtype)),
        lanes_(target.Lanes(dtype_)),
        place_(loop::IndexOver(shape_)),
        sum_(loop::Variable("sum", {dtype_})),
        result_(fused.Tail(Flatten(place_, shape_), sum_)) {
    pixels_ =
        std::clamp<int64_t>(target.vector_registers - across_.taps.offset() - 2, 4, kMaxTilePixels);
    if (across_.output.constant()) {
      pixels_ = CeilDiv(across_.output, CeilDiv(across_.output, pixels_)).offset();
    }
  }

  loop::Kernel Generate() && {
    const Shape grid = {shape_[0], shape_[1]};
    const Expr task = loop::IndexVariable("task", Product(grid));
    image_ = b_.Let("image", Unflatten(task, grid)[0]);
    y_ = b_.Let("y", Unflatten(task, grid)[1]);
    first_tap_ = b_.Let("first_tap", down_.FirstTapFrom(y_, 0));
    end_tap_ = b_.Let("end_tap", down_.FirstTapFrom(y_, down_.input));

    // The tiles from `begin` up to `end` are whole, and read nothing outside the input.
    const Size tiles = CeilDiv(across_.output, pixels_);
    const Size last_start =
        across_.input + across_.pad_before - 1 - (across_.taps - 1) * across_.dilation;
    const Size begin = Min(CeilDiv(across_.pad_before, across_.stride * pixels_), tiles);
    const Size end = Max((last_start / across_.stride + 1) / pixels_, begin);
    b_.For("tile", begin, [&](const Expr& tile) { Tile(tile * pixels_, false); });
    b_.For("tile", begin, end, [&](const Expr& tile) { Tile(tile * pixels_, true); });
    b_.For("tile", end, tiles, [&](const Expr& tile) { Tile(tile * pixels_, false); });
    return {fused_.Name(), fused_.buffers(), task, std::move(b_).Finish()};
  }

 private:
  void Tile(const Expr& first_x, bool interior) {
    ForStrips(b_, 0, shape_[3], shape_[3], lanes_, [&](const Strip& channels) {
      std::vector<Expr> sums;
      sums.reserve(pixels_);
      for (int i = 0; i < pixels_; ++i) {
        sums.push_back(b_.Declare("sum", loop::IntConstant(dtype_, 0), channels.lanes));
      }
      b_.For("tap", first_tap_, end_tap_,
             [&](const Expr& tap) { AddRow(first_x, interior, tap, channels, sums); });
      for (int i = 0; i < pixels_; ++i) {
        const Expr x = first_x + i;
        b_.If(interior ? loop::Bool(true) : x < across_.output, [&] {
          const loop::Bindings here = {{place_[0], image_},
                                       {place_[1], y_},
                                       {place_[2], x},
                                       {place_[3], channels.position()},
                                       {sum_, sums[i]}};
          b_.Store(fused_.output(), Substitute(Flatten(place_, shape_), here),
                   channels.Masked(Substitute(result_, here)), channels.mask);
        });
      }
    });
  }

  // Adds the products of one row of taps.
  void AddRow(const Expr& first_x, bool interior, const Expr& tap_row, const Strip& channels,
              const std::vector<Expr>& sums) {
    const auto element = [&](int input, Index index) {
      index.push_back(channels.position());
      return channels.Masked(fused_.Element(node_.inputs[input], index));
    };
    // For each column of the input, from the tile's first: the pixels that read it, and their taps.
    std::map<int64_t, std::vector<std::pair<int, Expr>>> readers;
    for (int64_t tap = 0; tap < across_.taps.offset(); ++tap) {
      const Expr weight = b_.Let("weight", element(1, {tap_row, tap}));
      for (int i = 0; i < pixels_; ++i) {
        readers[(i * across_.stride + tap * across_.dilation).offset()].emplace_back(i, weight);
      }
    }
    for (const auto& [column, pixels] : readers) {
      const Expr x = across_.Source(first_x, 0) + column;
      const Expr inside = interior ? loop::Bool(true) : across_.Contains(x);
      if (inside.Is(false)) continue;
      const Expr input = b_.Let(
          "input", IfThenElse(inside, element(0, {image_, down_.Source(y_, tap_row), x}), 0));
      for (const auto& [i, weight] : pixels) b_.Assign(sums[i], MulAdd(input, weight, sums[i]));
    }
  }

  const FusedKernel& fused_;
  const Node& node_;
  const Shape& shape_;
  const WindowAxis down_, across_;
  const DType dtype_;
  const int lanes_;
  // The kernel's result at `place_`, in terms of the variable `sum_`.
  const Index place_;
  const Expr sum_, result_;
  int64_t pixels_;

  loop::Builder b_;
  // The task's place, and the rows of taps that fall inside the input there.
  Expr image_, y_, first_tap_, end_tap_;
};

}  // namespace

bool CanTileDepthwise(const Node& depthwise) {
  const Shape& weights = depthwise.inputs[1].shape();
  return weights.size() == 3 && weights[1].constant() && weights[1].offset() <= kMaxRowTaps;
}

loop::Kernel GenerateDepthwise(const FusedKernel& fused, const Target& target) {
  return Generator(fused, target).Generate();
}

}  // namespace ferry::cpu
