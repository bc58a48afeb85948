#include "compiler/schedule/depthwise_tile.h"

#include <map>
#include <utility>

#include "compiler/ops/contraction.h"
#include "compiler/schedule/iteration.h"

namespace ferry {
namespace {

// A row of taps is unrolled and held in registers.
constexpr int64_t kMaxRowTaps = 16;

}  // namespace

bool DepthwiseTile::Suits(const Node& depthwise) {
  const Shape& weights = depthwise.inputs[1].shape();
  return weights.size() == 3 && weights[1].constant() && weights[1].offset() <= kMaxRowTaps;
}

DepthwiseTile::DepthwiseTile(const FusedKernel& fused, int64_t most_pixels)
    : fused_(fused),
      node_(*fused.anchor()),
      down_(DepthwiseWindow(Call(node_))[0]),
      across_(DepthwiseWindow(Call(node_))[1]),
      pixels_(EvenStep(across_.output, most_pixels)),
      place_(loop::IndexOver(shape())),
      sum_(loop::Variable("sum", {ComputeType(node_.types[0].dtype)})),
      result_(fused.Tail(Flatten(place_, shape()), sum_)) {}

DepthwiseTile::Row DepthwiseTile::LetRow(loop::Builder& b, const Expr& image, const Expr& y) const {
  Row row{b.Let("image", image), b.Let("y", y)};
  row.first_tap = b.Let("first_tap", down_.FirstTapFrom(row.y, 0));
  row.end_tap = b.Let("end_tap", down_.FirstTapFrom(row.y, down_.input));
  return row;
}

void DepthwiseTile::Emit(loop::Builder& b, const Row& row, const Expr& first_x, Place place,
                         const Strip& channels) const {
  const auto element = [&](int input, Index index) {
    index.push_back(channels.position());
    return channels.Masked(fused_.Element(node_.inputs[input], index));
  };
  std::vector<Expr> sums(pixels_);
  for (Expr& sum : sums) sum = b.Declare("sum", loop::IntConstant(sum_.dtype(), 0), channels.lanes);

  b.For("tap", row.first_tap, row.end_tap, [&](const Expr& tap_row) {
    // For each input column, from the tile's first: the pixels that read it, and their taps.
    std::map<int64_t, std::vector<std::pair<int, Expr>>> readers;
    for (int64_t tap = 0; tap < across_.taps.offset(); ++tap) {
      const Expr weight = b.Let("weight", element(1, {tap_row, tap}));
      for (int i = 0; i < pixels_; ++i) {
        readers[(i * across_.stride + tap * across_.dilation).offset()].emplace_back(i, weight);
      }
    }
    for (const auto& [column, pixels] : readers) {
      const Expr x = across_.Source(first_x, 0) + column;
      const Expr inside = place == Place::kInterior ? loop::Bool(true)
                          : place == Place::kWhole  ? x >= 0
                                                    : across_.Contains(x);
      if (inside.Is(false)) continue;
      const Index source = {row.image, down_.Source(row.y, tap_row), x};
      const Expr input = b.Let("input", IfThenElse(inside, element(0, source), 0));
      for (const auto& [i, weight] : pixels) b.Assign(sums[i], MulAdd(input, weight, sums[i]));
    }
  });

  for (int i = 0; i < pixels_; ++i) {
    const Expr x = first_x + i;
    b.If(place != Place::kAnywhere ? loop::Bool(true) : x < across_.output, [&] {
      const loop::Bindings here = {{place_[0], row.image},
                                   {place_[1], row.y},
                                   {place_[2], x},
                                   {place_[3], channels.position()},
                                   {sum_, sums[i]}};
      b.Store(fused_.output(), Substitute(Flatten(place_, shape()), here),
              channels.Masked(Substitute(result_, here)), channels.mask);
    });
  }
}

}  // namespace ferry
