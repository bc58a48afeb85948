// Operators that give the spatial axes new sizes, one axis after another, by gathering.

#include <array>
#include <cmath>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

void RequireElements(const Call& c, Value x, int axis) {
  c.RequireAtMost(1, x.shape()[axis], "%s has an empty spatial axis", c.Describe(0));
}

// Pools one axis of `x` down to `output` windows, each from floor(i * input / output) up to
// ceil((i + 1) * input / output).
Value PoolAxis(Value x, int axis, const Size& output, bool largest) {
  Graph& graph = x.graph();
  const Size input = x.shape()[axis];
  const auto size = [&](const Size& value) { return SizeValue(graph, value); };
  const bool even = input % output == 0;
  const Size taps = even ? input / output : CeilDiv(input, output) + 1;
  const Value scaled = AlongAxis(Iota(graph, output), 0, 2) * size(input);
  const Value first = scaled / size(output);
  const Value last = (scaled + size(input - 1)) / size(output);
  const Value positions = first + Iota(graph, taps);
  // A window that is shorter than the longest repeats its last element.
  const Value sources = Reshape(Apply("minimum", {positions, last}), {output * taps});
  const Value windows =
      Reshape(even ? x : Gather(x, sources, axis), Replace(x.shape(), axis, {output, taps}));
  const auto along = [&](Value table) {
    return Reshape(table, Join(table.shape(), Shape(x.rank() - axis - 1, 1)));
  };
  Value pooled;
  if (largest) {
    // Unlike reduce_max, this gives the whole gradient to the first of a tie.
    const Attrs on_taps = {{"axis", axis + 1}};
    pooled = Apply("gather_elements", {windows, Apply("arg_max", {windows}, on_taps)}, on_taps);
  } else {
    const Value terms = OnlyWhere(along(Apply("less_equal", {positions, last})), windows);
    pooled = Sum(terms, {axis + 1}) / along(Cast(last - first + 1, x.dtype()));
  }
  return Reshape(pooled, Replace(x.shape(), axis, {output}));
}

OpDef AdaptivePool(std::string name, std::string description, bool largest) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .RequiredAttr("output_size", AttrKind::kSizes)
      .Attr("layout", "")
      .Pattern(Fusion::kReduction)
      .Expand([=](const Call& c) {
        const DType dtype = CommonType(c, largest ? Takes::kNumbers : Takes::kFloats);
        return InChannelsFirst(c, DataLayout(c), [&](Value x) {
          const Shape output = c.Sizes("output_size", x.rank() - 2, 1);
          x = Widen(x);
          for (int axis = x.rank() - 1; axis >= 2; --axis) {
            RequireElements(c, x, axis);
            c.RequireAtMost(1, output[axis - 2], "\"output_size\" is %s, but must be above 0",
                            ToString(output));
            x = PoolAxis(x, axis, output[axis - 2], largest);
          }
          return Cast(x, dtype);
        });
      });
}

OpDef GlobalPool(std::string name, std::string description, const std::string& reduction,
                 Takes takes) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Attr("layout", "")
      .Pattern(Fusion::kReduction)
      .Expand([=](const Call& c) {
        CommonType(c, takes);
        return InChannelsFirst(c, DataLayout(c), [&](Value x) {
          return Reduce(reduction, x, AxisRange(2, x.rank()));
        });
      });
}

// A factor, and the simplest fraction that it stands for. It may have been through a float32.
struct Scale {
  Scale(const Call& c, std::string_view attr) : value(c.Float(attr)) {
    if (!(value >= 1e-4 && value <= 1e4))
      Fail("\"%s\" is %g, but must be from 0.0001 to 10000", attr, value);
    // The convergents of its continued fraction.
    int64_t last_numerator = 0;
    int64_t last_denominator = 1;
    for (double rest = value; denominator == 0 || std::abs(Fraction() - value) > 0x1p-23 * value;) {
      const auto whole = static_cast<int64_t>(rest);
      last_numerator = std::exchange(numerator, (whole * numerator) + last_numerator);
      last_denominator = std::exchange(denominator, (whole * denominator) + last_denominator);
      rest = 1 / (rest - std::floor(rest));
    }
    if (static_cast<float>(Fraction()) == value) value = Fraction();
  }

  double Fraction() const {
    return static_cast<double>(numerator) / static_cast<double>(denominator);
  }
  int64_t Times(int64_t size) const {
    return static_cast<int64_t>(static_cast<double>(size) * value);
  }

  double value;
  int64_t numerator = 1, denominator = 0;
};

// PyTorch multiplies in floating point, which makes 45 * 1.4 come to 62. No size expression does
// that, so a symbolic size is refused from the first at which the two differ, where they can.
Size ScaledSize(const Call& c, const Size& size, const Scale& scale) {
  if (size.constant()) return scale.Times(size.offset());
  constexpr int64_t kLongestAxis = 1 << 20;
  for (int64_t k = 1; k * scale.denominator <= kLongestAxis; ++k) {
    if (scale.Times(k * scale.denominator) == k * scale.numerator) continue;
    c.graph().Require(
        {1, Check::Relation::kAtMost,
         size % scale.denominator + Max(k * scale.denominator - size, 0),
         absl::StrFormat(
             "scaling %s by %g depends on how that rounds; compile for this size with --dim",
             c.Describe(0), scale.value),
         /*provisional=*/true});
    break;
  }
  return size * scale.numerator / scale.denominator;
}

// The weights of the four neighbours of a point that lies `t` past the second, with PyTorch's
// -0.75.
std::array<Value, 4> CubicWeights(Value t) {
  constexpr double kA = -0.75;
  const auto near = [](Value d) { return (d * (kA + 2) - (kA + 3)) * d * d + 1; };
  const auto far = [](Value d) { return ((d * kA - (5 * kA)) * d + (8 * kA)) * d - (4 * kA); };
  return {far(t + 1), near(t), near(1 - t), far(2 - t)};
}

Value UpsampleAxis(const Call& c, Value x, int axis, const Scale& scale) {
  Graph& graph = c.graph();
  const std::string& method = c.String("method");
  RequireElements(c, x, axis);
  const Size input = x.shape()[axis];
  const Size output = ScaledSize(c, input, scale);
  c.RequireAtMost(1, output, "scaling %s by %g leaves nothing", c.Describe(0), scale.value);
  const DType real =
      x.dtype() == DType::kFloat64 && method != "nearest" ? DType::kFloat64 : DType::kFloat32;
  const auto size = [&](const Size& value) { return SizeValue(graph, value, real); };
  const auto take = [&](Value position) {
    return Gather(
        x, Cast(Apply("minimum", {Apply("relu", {position}), size(input - 1)}), DType::kInt32),
        axis);
  };
  const auto weigh = [&](Value position, Value weight) {
    return take(position) * AlongAxis(weight, axis, x.rank());
  };

  const Value place = Iota(graph, output, real);
  // PyTorch sets the factor aside where the size stays, or for `nearest` doubles.
  const auto grows = [&](int times) { return Equal(size(input * times), size(output)); };
  if (method == "nearest") {
    return take(Where(grows(1), place, Where(grows(2), place * 0.5, place * (1 / scale.value))));
  }
  Value source = c.Flag("align_corners") ? place * (size(input - 1) / size(Max(output - 1, 1)))
                                         : (place + 0.5) * (1 / scale.value) - 0.5;
  if (method == "bilinear") source = Where(grows(1), place, Apply("relu", {source}));
  const Value before = Apply("floor", {source});
  const Value t = source - before;
  if (method == "bilinear") return weigh(before, 1 - t) + weigh(before + 1, t);
  const std::array<Value, 4> weights = CubicWeights(t);
  Value sum = weigh(before - 1, weights[0]);
  for (int k = 1; k < 4; ++k) sum = sum + weigh(before + (k - 1), weights[k]);
  return sum;
}

OpDef Upsampling() {
  return Op("upsampling",
            "Scales the height and the width by the method `nearest`, `bilinear` or `bicubic`, as "
            "PyTorch's interpolate does given scale_factor.")
      .Input("x")
      .RequiredAttr("scale_h", AttrKind::kFloat)
      .RequiredAttr("scale_w", AttrKind::kFloat)
      .Attr("method", "nearest")
      .Attr("align_corners", 0)
      .Attr("layout", "NCHW")
      .Pattern(Fusion::kInjective)
      .Expand([](const Call& c) {
        const bool nearest = c.Choice("method", {"nearest", "bilinear", "bicubic"}) == "nearest";
        const DType dtype = CommonType(c, nearest ? Takes::kAny : Takes::kFloats);
        if (nearest && c.Flag("align_corners"))
          Fail("\"align_corners\" needs the method bilinear or bicubic");
        return InChannelsFirst(c, DataLayout(c, 2, 2), [&](Value x) {
          const Value wider = UpsampleAxis(c, nearest ? x : Widen(x), 3, Scale(c, "scale_w"));
          return Cast(UpsampleAxis(c, wider, 2, Scale(c, "scale_h")), dtype);
        });
      });
}

}  // namespace

std::vector<OpDef> ResizeOps() {
  return {
      AdaptivePool("adaptive_max_pool",
                   "The largest in each of `output_size` windows, placed as PyTorch's.",
                   /*largest=*/true),
      AdaptivePool("adaptive_avg_pool",
                   "The mean of each of `output_size` windows, placed as PyTorch's.",
                   /*largest=*/false),
      GlobalPool("global_max_pool", "The largest over the spatial axes, which stay with size 1.",
                 "reduce_max", Takes::kNumbers),
      GlobalPool("global_avg_pool", "The mean over the spatial axes, which stay with size 1.",
                 "reduce_mean", Takes::kFloats),
      Upsampling(),
  };
}

}  // namespace ferry
