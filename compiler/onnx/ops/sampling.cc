// Operators that sample images at places that come from data.

#include <cmath>
#include <utility>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/resize.h"
#include "compiler/ops/indexing.h"

namespace ferry::onnx_import {
namespace {

// A row, a column or the like that a sample draws on. Its position is a whole float.
struct Tap {
  Value position, weight;
};
using Taps = std::vector<Tap>;

// Images [N, C, spatial...], with the channels of each pixel side by side.
class Pixels {
 public:
  explicit Pixels(Value x)
      : shape_(x.shape()),
        rows_(Reshape(Transpose(x, ChannelsLast(x.rank())),
                      {Product(Replace(shape_, 1, {})), shape_[1]})) {}

  // For each choice of one tap on every axis, the pixels [..., C] times their weights. A pixel
  // outside the image is 0. `image` holds int64.
  Values Corners(Value image, const std::vector<Taps>& axes) const {
    std::vector<Corner> corners = {{image}};
    for (size_t k = 0; k < axes.size(); ++k) {
      for (const Corner& corner : std::exchange(corners, {})) {
        for (const Tap& tap : axes[k]) corners.push_back(Extended(corner, tap, shape_[2 + k]));
      }
    }
    Values terms;
    const auto spread = [](Value v) { return Unsqueeze(v, v.rank()); };
    for (const auto& [row, weight, inside] : corners) {
      const Value pixel = OnlyWhere(spread(inside), Gather(rows_, row, 0));
      terms.push_back(weight ? pixel * spread(Cast(weight, pixel.dtype())) : pixel);
    }
    return terms;
  }

 private:
  struct Corner {
    Value row, weight, inside;
  };

  static Corner Extended(const Corner& corner, const Tap& tap, const Size& extent) {
    const Value inside =
        And(Above(tap.position, -1), Less(tap.position, SizeLike(tap.position, extent)));
    return {corner.row * SizeLike(corner.row, extent) + Int64(OnlyWhere(inside, tap.position)),
            corner.weight ? corner.weight * tap.weight : tap.weight,
            corner.inside ? And(corner.inside, inside) : inside};
  }

  Shape shape_;
  Value rows_;
};

Value Fold(const Values& terms, std::string_view op) {
  Value result;
  for (const Value& term : terms) result = result ? Apply(op, {result, term}) : term;
  return result;
}

Taps Linear(Value place) {
  const Value before = Floor(place);
  return {{before, 1 - (place - before)}, {before + 1, place - before}};
}

Taps Cubic(Value place) {
  Taps taps;
  for (int k = -1; k <= 2; ++k) {
    const Value position = Floor(place) + k;
    taps.push_back({position, CubicKernel(Abs(position - place), -0.75)});
  }
  return taps;
}

// Mirrors a coordinate at the edges of an axis, or at the centres of its outer pixels.
Value Reflected(Value place, const Size& extent, bool at_centres) {
  const double low = at_centres ? 0 : -0.5;
  const Value span = SizeLike(place, at_centres ? Max(extent - 1, 1) : extent);
  const Value within = Apply("mod", {Abs(place - low), span * 2});
  return Smaller(within, span * 2 - within) + low;
}

Taps GridTaps(NodeReader& n, Value coordinate, const Size& extent) {
  const std::string mode = n.since() < 20 ? n.Choice("mode", {"bilinear", "nearest", "bicubic"})
                                          : n.Choice("mode", {"linear", "nearest", "cubic"});
  const std::string padding = n.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = n.Flag("align_corners");
  const Value last = SizeLike(coordinate, extent - 1);
  const Value place =
      aligned ? (coordinate + 1) * 0.5 * last : ((coordinate + 1) * (last + 1) - 1) * 0.5;
  Taps taps = {{Round(place)}};
  if (mode != "nearest") taps = mode.ends_with("cubic") ? Cubic(place) : Linear(place);
  for (Tap& tap : taps) {
    if (padding == "reflection") tap.position = Reflected(tap.position, extent, aligned);
    if (padding != "zeros") tap.position = Smaller(AtLeast(tap.position, 0), last);
  }
  return taps;
}

Value ImportGridSample(NodeReader& n) {
  n.RequireRank(0, 3, 5);
  const int rank = n.In(0).rank();
  n.RequireRank(1, rank, rank);
  n.RequireFloats(1);
  const Value x = IsFloat(n.In(0).dtype()) ? Widen(n.In(0)) : Float32(n.In(0));
  const Value grid = Widen(n.In(1));
  n.RequireShape(1,
                 Join(Join({x.shape()[0]}, DropLast(DropFirst(grid.shape(), 1), 1)), {rank - 2}));
  std::vector<Taps> axes;
  for (int axis = 2; axis < rank; ++axis)
    axes.push_back(GridTaps(n, Take(grid, rank - 1, rank - 1 - axis), x.shape()[axis]));
  const Value image = AlongAxis(Iota(n.graph(), x.shape()[0]), 0, rank - 1);
  return Cast(MoveAxis(Fold(Pixels(x).Corners(image, axes), "add"), rank - 1, 1), n.In(0).dtype());
}

Value AffineGrid(NodeReader& n, Value theta) {
  const Shape size = n.Sizes("size");
  if (size.size() != 4 && size.size() != 5) Fail("\"size\" must have 4 or 5 values");
  const int rank = static_cast<int>(size.size());
  const int count = rank - 2;
  n.RequireShape(0, {size[0], count, count + 1});
  const auto column = [&](int k) {
    return Reshape(Take(theta, 2, k), Join(Replace(Shape(rank - 1, 1), 0, {size[0]}), {count}));
  };
  Value grid = column(count);
  for (int k = 0; k < count; ++k) {
    const Size& extent = size[rank - 1 - k];
    const Value place = IotaLike(theta, extent, count - k, rank);
    const Value coordinate = n.Flag("align_corners")
                                 ? place * 2 / SizeLike(theta, Max(extent - 1, 1)) - 1
                                 : (place * 2 + 1) / SizeLike(theta, extent) - 1;
    grid = grid + coordinate * column(k);
  }
  return grid;
}

// The regions' tensors have the axes [region, bin down, sample down, bin across, sample across].
constexpr int kRegionRank = 5;

Value RegionColumn(NodeReader& n, int column) {
  return AlongAxis(Take(Widen(n.In(1)), 1, column), 0, kRegionRank) * n.Float("spatial_scale", 1);
}

Value RegionImages(NodeReader& n, Value indices) {
  return AlongAxis(CheckIndices(indices, n.In(0).shape()[0],
                                "a region's batch index is out of range for " + n.Describe(0)),
                   0, kRegionRank);
}

// The largest of some whole floats, and at least 1.
Size MostOf(NodeReader& n, Value counts) {
  return n.scope().SizeFrom(
      Int64(AtLeast(Reduce("reduce_max", counts, IdentityOrder(counts.rank())), 1)));
}

// From [region, bin down, 1, bin across, 1, C].
Value BinsAsImages(Value bins) { return MoveAxis(Squeeze(Squeeze(bins, 4), 2), 3, 1); }

// The samples of the regions along one axis, which of them count, and how many a bin has.
struct BinSamples {
  Taps taps;
  Value counts, inside, per_bin;
};

BinSamples AlignedSamples(NodeReader& n, int k, const Size& bins) {
  const bool centred =
      n.since() >= 16 && n.Choice("coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value start = RegionColumn(n, 1 - k) - (centred ? 0.5 : 0);
  const Value length = RegionColumn(n, 3 - k) - (centred ? 0.5 : 0) - start;
  const Value bin = (centred ? length : AtLeast(length, 1)) / SizeLike(start, bins);
  const int64_t ratio = n.Int("sampling_ratio", 0);
  const Value per_bin = ratio > 0 ? SizeLike(bin, ratio) : Ceil(bin);
  const Value sample =
      IotaLike(bin, ratio > 0 ? ratio : MostOf(n, per_bin), 2 + (2 * k), kRegionRank);
  const Value place =
      start + IotaLike(bin, bins, 1 + (2 * k), kRegionRank) * bin + (sample + 0.5) * bin / per_bin;
  const Value extent = SizeLike(place, n.In(0).shape()[2 + k]);
  return {Linear(Smaller(AtLeast(place, 0), extent - 1)), Less(sample, per_bin),
          And(Not(Below(place, -1)), AtMost(place, extent)), per_bin};
}

// In the mode "max", ONNX takes the largest of a sample's weighted corners, and not their sum.
Value RoiAlign(NodeReader& n, Value x) {
  n.RequireRank(0, 4, 4);
  n.RequireRank(2, 1, 1);
  n.RequireShape(1, {n.In(2).shape()[0], 4});
  const bool largest = n.Choice("mode", {"avg", "max"}) == "max";
  const BinSamples down = AlignedSamples(n, 0, n.Int("output_height", 1));
  const BinSamples across = AlignedSamples(n, 1, n.Int("output_width", 1));
  const auto spread = [](Value v) { return Unsqueeze(v, v.rank()); };
  const Values corners = Pixels(x).Corners(RegionImages(n, n.In(2)), {down.taps, across.taps});
  const Value samples = OnlyWhere(spread(And(down.inside, across.inside)),
                                  Fold(corners, largest ? "maximum" : "add"));
  const Value counts = spread(And(down.counts, across.counts));
  if (!largest)
    return BinsAsImages(Sum(OnlyWhere(counts, samples), {2, 4}) /
                        spread(AtLeast(down.per_bin * across.per_bin, 1)));
  const Value most = Reduce("reduce_max", Where(counts, samples, ScalarLike(x, -HUGE_VAL)), {2, 4});
  return BinsAsImages(OnlyWhere(spread(Above(Smaller(down.per_bin, across.per_bin), 0)), most));
}

Value MaxRoiPool(NodeReader& n, Value x) {
  n.RequireRank(0, 4, 4);
  n.RequireRank(1, 2, 2);
  n.RequireShape(1, {n.In(1).shape()[0], 5});
  if (!n.Has("pooled_shape")) Fail("its attribute \"pooled_shape\" is missing");
  const Shape bins = n.Sizes("pooled_shape", 2, 1);
  const auto rounded = [](Value v) { return Where(Below(v, 0), Ceil(v - 0.5), Floor(v + 0.5)); };
  std::vector<Taps> axes;
  Values filled;
  for (int k = 0; k < 2; ++k) {
    const Value start = rounded(RegionColumn(n, 2 - k));
    const Value bin =
        AtLeast(rounded(RegionColumn(n, 4 - k)) - start + 1, 1) / SizeLike(x, bins[k]);
    const Value number = IotaLike(x, bins[k], 1 + (2 * k), kRegionRank);
    const auto within = [&](Value v) {
      return Smaller(AtLeast(v + start, 0), SizeLike(x, x.shape()[2 + k]));
    };
    const Value first = within(Floor(number * bin));
    const Value end = within(Ceil((number + 1) * bin));
    // A bin that is shorter than the longest repeats its last pixel.
    axes.push_back({{Smaller(first + IotaLike(x, MostOf(n, end - first), 2 + (2 * k), kRegionRank),
                             end - 1)}});
    filled.push_back(Less(first, end));
  }
  const Value pixels = Pixels(x).Corners(RegionImages(n, Int64(Take(n.In(1), 1, 0))), axes)[0];
  const Value any = Unsqueeze(ExpandRank(Fold(filled, "logical_and"), kRegionRank), kRegionRank);
  return BinsAsImages(OnlyWhere(any, Reduce("reduce_max", pixels, {2, 4})));
}

}  // namespace

OperatorRows SamplingOperators() {
  return {
      {"AffineGrid", 20, "theta $size", "align_corners", Formula(AffineGrid)},
      {"GridSample", 16, "X grid", "align_corners mode padding_mode", ImportGridSample},
      {"GridSample", 20, "X grid", "align_corners mode padding_mode", ImportGridSample},
      {"MaxRoiPool", 1, "X rois", "pooled_shape spatial_scale", Formula(MaxRoiPool)},
      {"RoiAlign", 10, "X rois batch_indices",
       "mode output_height output_width sampling_ratio spatial_scale", Formula(RoiAlign)},
      {"RoiAlign", 16, "X rois batch_indices",
       "mode output_height output_width sampling_ratio spatial_scale "
       "coordinate_transformation_mode",
       Formula(RoiAlign)},
  };
}

}  // namespace ferry::onnx_import
