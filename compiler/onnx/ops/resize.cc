#include "compiler/onnx/ops/resize.h"

#include <algorithm>
#include <cmath>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

// How one axis changes. Coordinates are float32 scalars, computed in the order that ONNX Runtime
// uses, as that decides which way a tie goes.
struct Stretch {
  int axis;
  Size input, output;
  Value scale;
  // The part of the axis to take, from 0 to 1.
  Value start, end;
};

std::optional<double> KnownNumber(NodeReader& n, Value scalar) {
  const std::optional<Tensor> tensor = n.known().Constant(scalar);
  return tensor ? std::optional(tensor->DoubleAt(0)) : std::nullopt;
}

Value Real(NodeReader& n, const Size& size) { return SizeValue(n.graph(), size, DType::kFloat32); }

// Opset 11 gives an empty tensor for an input that is left out.
bool IsGiven(NodeReader& n, std::string_view name) {
  return n.Has(name) && (!n.Named(name) || Product(n.Named(name).shape()) != 0);
}

Value FloatList(NodeReader& n, std::string_view name, size_t count) {
  Value list = n.Named(name);
  if (!list) {
    const std::vector<double> numbers = n.Floats(name);
    list =
        n.graph().AddConstant(Tensor::FromDoubles(DType::kFloat32, {std::ssize(numbers)}, numbers));
  }
  n.RequireEqual(Product(list.shape()), static_cast<int64_t>(count),
                 "\"%s\" must have %d values, but is %s", name, count, ToString(list.type()));
  return Float32(list);
}

std::string Transform(NodeReader& n) {
  if (n.since() < 11) return "asymmetric";
  return n.Choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

Size ScaledSize(NodeReader& n, const Size& input, Value scale) {
  const std::optional<double> factor = KnownNumber(n, scale);
  if (factor && !(*factor > 0 && *factor < 0x1p31))
    Fail("a scale is %g, but must be above 0", *factor);
  // Products by such fractions are exact, so an expression can stand for them.
  constexpr int64_t kParts = 256;
  const double parts = factor.value_or(NAN) * kParts;
  const Size size = parts == std::floor(parts) ? input * static_cast<int64_t>(parts) / kParts
                                               : n.scope().SizeFrom(Int64(Real(n, input) * scale));
  // From opset 19 ONNX's cases align the corners of the length before it is rounded down, while
  // ONNX Runtime and PyTorch align those of the result.
  if (n.since() >= 19 && Transform(n) == "align_corners") {
    const bool is_whole = factor && *factor == std::floor(*factor);
    const Size gap =
        is_whole ? 0 : n.scope().SizeFrom(Int64(Ceil(Real(n, input) * scale - Real(n, size))));
    constexpr std::string_view kProblem =
        "align_corners with a scale that gives a fractional length is not supported, as runtimes "
        "disagree on its meaning; give sizes";
    if (gap.constant() > 0) Unsupported("%s", kProblem);
    n.RequireEqual(gap, 0, "%s", kProblem);
  }
  return size;
}

// One scale for all the axes, by which the result just fits within the sizes, or just covers them.
void KeepAspectRatio(NodeReader& n, std::vector<Stretch>& stretches, bool fits) {
  Value scale = stretches.at(0).scale;
  for (const Stretch& s : stretches)
    scale = fits ? Smaller(scale, s.scale) : Larger(scale, s.scale);
  for (Stretch& s : stretches) {
    s.scale = scale;
    s.output = n.scope().SizeFrom(Int64(Real(n, s.input) * scale + 0.5));
  }
}

std::vector<Stretch> Stretches(NodeReader& n) {
  const Value x = n.In(0);
  const std::vector<int> axes = n.Has("axes") ? n.Axes("axes", x.rank()) : AxisRange(0, x.rank());
  const int count = static_cast<int>(axes.size());
  const bool by_sizes = IsGiven(n, "sizes");
  if (by_sizes == IsGiven(n, "scales")) Fail("it needs either \"scales\" or \"sizes\"");
  const Shape sizes = by_sizes ? n.Sizes("sizes", count, 0) : Shape();
  const Value scales = by_sizes ? Value() : FloatList(n, "scales", count);
  const bool crops = Transform(n) == "tf_crop_and_resize" && IsGiven(n, "roi");
  const Value region = crops ? FloatList(n, "roi", 2 * axes.size()) : Value();
  std::vector<Stretch> stretches;
  for (int k = 0; k < count; ++k) {
    Stretch s{.axis = axes[k], .input = x.shape()[axes[k]]};
    s.scale = by_sizes ? Real(n, sizes[k]) / Real(n, s.input) : Pick(scales, k);
    s.output = by_sizes ? sizes[k] : ScaledSize(n, s.input, s.scale);
    s.start = crops ? Pick(region, k) : Real(n, 0);
    s.end = crops ? Pick(region, count + k) : Real(n, 1);
    stretches.push_back(s);
  }
  const std::string policy =
      n.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (by_sizes && count > 0 && policy != "stretch")
    KeepAspectRatio(n, stretches, policy == "not_larger");
  std::erase_if(stretches, [&](const Stretch& s) {
    return s.output == s.input && (by_sizes || KnownNumber(n, s.scale) == 1) &&
           KnownNumber(n, s.start) == 0 && KnownNumber(n, s.end) == 1;
  });
  return stretches;
}

// Where each element of the result lies in the input.
Value Sources(NodeReader& n, const Stretch& s) {
  const std::string transform = Transform(n);
  const Value place = Iota(n.graph(), s.output, DType::kFloat32);
  const Value last = Real(n, s.input - 1);
  const Value steps = Real(n, Max(s.output - 1, 1));
  const Value several = Above(Real(n, s.output), 1);
  if (transform == "asymmetric") return place / s.scale;
  if (transform == "align_corners") return place * last / steps;
  if (transform == "tf_crop_and_resize") {
    return Where(several, s.start * last + place * (s.end - s.start) * last / steps,
                 (s.start + s.end) * 0.5 * last);
  }
  const Value centre = (place + 0.5) / s.scale;
  if (transform == "tf_half_pixel_for_nn") return Where(Equal(s.scale, Real(n, 1)), place, centre);
  if (transform == "pytorch_half_pixel") return OnlyWhere(several, centre - 0.5);
  if (transform == "half_pixel") return centre - 0.5;
  const Value input = Real(n, s.input);
  return input * 0.5 * (1 - Real(n, s.output) / (s.scale * input)) + centre - 0.5;
}

Value TakeAt(Value x, const Stretch& s, Value positions) {
  const Value last = SizeLike(positions, s.input - 1);
  return Gather(x, Cast(Smaller(AtLeast(positions, 0), last), DType::kInt32), s.axis);
}

std::string Rounding(NodeReader& n) {
  return n.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

// Whether a whole scale just repeats each element, which then takes no floats to work out.
bool Repeats(NodeReader& n) {
  if (n.since() < 11) return true;
  return Rounding(n) == "floor" ? Transform(n) == "asymmetric"
                                : Rounding(n) != "ceil" && Transform(n) == "half_pixel";
}

Value Nearest(NodeReader& n, Value x, const Stretch& s) {
  const std::optional<int64_t> times = (s.output / s.input).constant();
  if (Repeats(n) && times > 0 && s.input * *times == s.output &&
      KnownNumber(n, s.scale).value_or(*times) == *times) {
    const Value places = Iota(n.graph(), s.output, DType::kInt32);
    return Gather(x, places / SizeLike(places, *times), s.axis);
  }
  const Value source = Sources(n, s);
  if (n.since() < 11) return TakeAt(x, s, Where(Below(s.scale, 1), Ceil(source), Floor(source)));
  const std::string rounding = Rounding(n);
  if (rounding == "floor" || rounding == "ceil") return TakeAt(x, s, Apply(rounding, {source}));
  // A rounded scale moves a tie a little to either side. The margin is ONNX Runtime's.
  constexpr double kMargin = 1e-6;
  const Value below = Floor(source);
  const double middle = rounding == "round_prefer_floor" ? 0.5 + kMargin : 0.5 - kMargin;
  return TakeAt(x, s, Where(Above(source - below, middle), below + 1, below));
}

struct Filter {
  bool cubic;
  double cubic_a;
  bool antialias, exclude_outside;
};

Value Interpolate(NodeReader& n, Value x, const Stretch& s, const Filter& filter) {
  // Against aliasing, the filter widens as the axis shrinks.
  const Value narrowing = filter.antialias ? Smaller(s.scale, Real(n, 1)) : Real(n, 1);
  const Size reach = n.scope().SizeFrom(Int64(Ceil((filter.cubic ? 2 : 1) / narrowing)));
  const Value source = Sources(n, s);
  const auto weight_at = [&](Value position, Value from) {
    const Value distance = Abs(position - from) * narrowing;
    const Value weight =
        filter.cubic ? CubicKernel(distance, filter.cubic_a) : AtLeast(1 - distance, 0);
    const Value inside = And(Above(position, -1), Less(position, Real(n, s.input)));
    return Cast(filter.exclude_outside ? OnlyWhere(inside, weight) : weight, x.dtype());
  };
  const Value first = Floor(source) - Real(n, reach - 1);
  if (reach == 1 || reach == 2) {
    Value sum;
    Value total;
    for (int tap = 0; tap < 2 * reach.offset(); ++tap) {
      const Value weight = AlongAxis(weight_at(first + tap, source), s.axis, x.rank());
      sum = Plus(sum, TakeAt(x, s, first + tap) * weight);
      total = Plus(total, weight);
    }
    return filter.antialias || filter.exclude_outside
               ? sum / Where(IsZero(total), ScalarLike(x, 1), total)
               : sum;
  }
  const Value positions = Unsqueeze(first, 1) + IotaLike(first, 2 * reach);
  const Value weights = weight_at(positions, Unsqueeze(source, 1));
  const Value shares =
      Reshape(weights / Sum(weights, {1}), Join(weights.shape(), Shape(x.rank() - s.axis - 1, 1)));
  return Squeeze(Sum(TakeAt(x, s, positions) * shares, {s.axis + 1}), s.axis + 1);
}

Value ImportResize(NodeReader& n) {
  const std::string mode = n.Choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  const Filter filter{mode == "cubic", n.Float("cubic_coeff_a", -0.75), n.Flag("antialias"),
                      n.Flag("exclude_outside")};
  const double beyond = n.Float("extrapolation_value", 0);
  Rounding(n);
  std::vector<Stretch> stretches = Stretches(n);
  const DType dtype = n.In(0).dtype();
  Value x = n.In(0);
  if (mode != "nearest") x = IsFloat(dtype) ? Widen(x) : Float32(x);
  // The last axis is the dearest to gather along, so it goes while the tensor is smallest.
  std::ranges::sort(stretches, std::greater<>(), &Stretch::axis);
  for (const Stretch& s : stretches)
    x = mode == "nearest" ? Nearest(n, x, s) : Interpolate(n, x, s, filter);
  for (const Stretch& s : stretches) {
    if (Transform(n) != "tf_crop_and_resize") break;
    const Value source = AlongAxis(Sources(n, s), s.axis, x.rank());
    x = Where(And(Not(Below(source, 0)), AtMost(source, Real(n, s.input - 1))), x,
              ScalarLike(x, beyond));
  }
  return Cast(IsFloat(x.dtype()) && !IsFloat(dtype) ? Round(x) : x, dtype);
}

}  // namespace

Value CubicKernel(Value distance, double a) {
  const Value d = distance;
  const Value near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Value far = ((d * a - (5 * a)) * d + (8 * a)) * d - (4 * a);
  return Where(Above(d, 1), OnlyWhere(Below(d, 2), far), near);
}

OperatorRows ResizeOperators() {
  constexpr std::string_view kModes =
      "mode coordinate_transformation_mode nearest_mode cubic_coeff_a exclude_outside "
      "extrapolation_value";
  constexpr std::string_view kAll =
      "mode coordinate_transformation_mode nearest_mode cubic_coeff_a exclude_outside "
      "extrapolation_value antialias axes keep_aspect_ratio_policy";
  constexpr std::string_view kInputs = "X roi? $scales? $sizes?";
  return {
      {"Resize", 10, "X $scales", "mode", ImportResize},
      {"Resize", 11, kInputs, kModes, ImportResize},
      {"Resize", 18, kInputs, kAll, ImportResize},
      {"Resize", 19, kInputs, kAll, ImportResize},
      {"Upsample", 7, "X", "mode scales", ImportResize},
      {"Upsample", 9, "X $scales", "mode", ImportResize},
  };
}

}  // namespace ferry::onnx_import
