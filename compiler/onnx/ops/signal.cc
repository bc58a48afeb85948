// Fourier transforms, and the windows and filter banks that go with them.

#include <cmath>
#include <numbers>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/ops/fourier.h"

namespace ferry::onnx_import {
namespace {

// The first input, whose last axis holds one or two parts, without that axis.
Complex PartsOf(NodeReader& n, Value x) {
  const int last = x.rank() - 1;
  if (!x.shape()[last].constant())
    Unsupported("the last size of %s must be known when compiling; fix it with --dim NAME=N",
                n.Describe(0));
  if (x.shape()[last] != 1 && x.shape()[last] != 2)
    Fail("the last size of %s must be 1 or 2", n.Describe(0));
  return {Take(x, last, 0), x.shape()[last] == 2 ? Take(x, last, 1) : Value()};
}

Value Stacked(const Complex& x) {
  const int last = x.real.rank();
  return x.imaginary ? Concat({Unsqueeze(x.real, last), Unsqueeze(x.imaginary, last)}, last)
                     : Unsqueeze(x.real, last);
}

// Cuts or pads the last axis.
Complex WithLength(const Complex& x, const Size& length) {
  return x.Map([&](Value v) { return PadAxis(v, v.rank() - 1, 0, length - v.shape().back()); });
}

// All the frequencies of a real signal, from the first half of them.
Complex BothSides(const Complex& x, const Size& length) {
  const Value places = Iota(x.real.graph(), length);
  const Value mirrored = SizeLike(places, length) - places;
  Complex all = WithLength(x, length / 2 + 1).Map([&](Value v) {
    return Gather(v, Smaller(places, mirrored), v.rank() - 1);
  });
  if (all.imaginary) all.imaginary = Where(Less(mirrored, places), -all.imaginary, all.imaginary);
  return all;
}

Value Dft(NodeReader& n, Value input) {
  n.RequireRank(0, 2);
  const int last = input.rank() - 2;
  const int axis = n.Axis("axis", input.rank(), n.since() < 20 ? 1 : -2);
  if (axis > last) Fail("\"axis\" cannot be the last, which holds the parts of each number");
  const bool inverse = n.Flag("inverse");
  const bool one_sided = n.Flag("onesided");
  Complex x = PartsOf(n, input).Map([&](Value v) { return MoveAxis(v, axis, last); });
  const Size given = input.shape()[axis];
  const Size natural = inverse && one_sided ? 2 * (given - 1) : given;
  const Size length = n.Has("dft_length") ? n.SizeOf("dft_length") : natural;
  n.RequireAtMost(1, length, "the length of the transform must be above 0");
  x = inverse && one_sided ? BothSides(x, length) : WithLength(x, length);
  if (inverse && x.imaginary) x.imaginary = -x.imaginary;
  Complex y = Fourier(n.scope(), x, one_sided && !inverse ? length / 2 + 1 : length);
  if (inverse) {
    y = Complex{y.real, one_sided ? Value() : -y.imaginary}.Map(
        [&](Value v) { return v / SizeLike(v, length); });
  }
  return Stacked(y.Map([&](Value v) { return MoveAxis(v, last, axis); }));
}

Value Stft(NodeReader& n, Value input) {
  // PyTorch leaves out the last axis of a real signal.
  n.RequireRank(0, 2, 3);
  const Complex signal = input.rank() == 2 ? Complex{input} : PartsOf(n, input);
  const Size& samples = input.shape()[1];
  const Value window = WidenIfAny(n.Named("window"));
  const Size natural = window ? Product(window.shape()) : samples;
  const Size length = n.Has("frame_length") ? n.SizeOf("frame_length") : natural;
  const Size step = n.SizeOf("frame_step");
  n.RequireShape(2, {length});
  n.RequireAtMost(1, Min(step, length), "its frames must have a length and a step above 0");
  n.RequireAtMost(length, samples, "%s is shorter than a frame", n.Describe(0));
  const Value within = Iota(n.graph(), length);
  const Value places =
      IotaLike(within, (samples - length) / step + 1, 0, 2) * SizeLike(within, step) + within;
  const Complex frames = signal.Map(
      [&](Value v) { return window ? Gather(v, places, 1) * window : Gather(v, places, 1); });
  return Stacked(Fourier(n.scope(), frames, n.Flag("onesided", true) ? length / 2 + 1 : length));
}

// a - b cos(t) + c cos(2t), over one turn.
ImportFunction CosineWindow(double a, double b, double c) {
  return [=](NodeReader& n) {
    const DType dtype = n.Type("output_datatype", DType::kFloat32);
    const Size size = n.SizeOf("size");
    const Value places = Iota(n.graph(), size, dtype == DType::kFloat64 ? dtype : DType::kFloat32);
    const Value angle = places * (2 * std::numbers::pi) /
                        SizeLike(places, n.Flag("periodic", true) ? size : size - 1);
    return Cast(a - Apply("cos", {angle}) * b + Apply("cos", {angle * 2}) * c, dtype);
  };
}

// Triangles that each rise from the centre of the one before, and fall to that of the next.
Value ImportMelWeightMatrix(NodeReader& n) {
  const int64_t count = n.Int("num_mel_bins");
  const int64_t length = n.Int("dft_length");
  const double rate = n.Float("sample_rate");
  const auto mel = [&](std::string_view edge) {
    if (!(n.Float(edge) >= 0 && n.Float(edge) <= rate / 2))
      Fail("\"%s\" must be from 0 to half the sample rate", edge);
    return std::log(1 + (n.Float(edge) / 700));
  };
  if (count < 1 || length < 1 || rate < 1) Fail("its counts and its rate must be above 0");
  const double low = mel("lower_edge_hertz");
  const double step = (mel("upper_edge_hertz") - low) / static_cast<double>(count + 2);
  Tensor centres(DType::kFloat32, {count + 2});
  for (int64_t k = 0; k < count + 2; ++k) {
    const double hertz = 700 * std::expm1(low + (static_cast<double>(k) * step));
    centres.SetDouble(k, std::floor(static_cast<double>(length + 1) * hertz / rate));
  }
  const auto shifted = [&](int by) {
    return SliceAxis(n.graph().AddConstant(centres), 0, by, count);
  };
  const Value centre = shifted(1);
  const Value bin = IotaLike(centre, (length / 2) + 1, 0, 2);
  const Value width = Where(Less(bin, centre), centre - shifted(0), shifted(2) - centre);
  return Cast(AtLeast(1 - Abs(bin - centre) / AtLeast(width, 1), 0),
              n.Type("output_datatype", DType::kFloat32));
}

}  // namespace

OperatorRows SignalOperators() {
  constexpr std::string_view kWindow = "@output_datatype periodic";
  return {
      {"BlackmanWindow", 17, "$size", kWindow, CosineWindow(0.42, 0.5, 0.08)},
      {"DFT", 17, "input $dft_length?", "axis inverse onesided", Formula(Dft)},
      {"DFT", 20, "input $dft_length? $axis?", "inverse onesided", Formula(Dft)},
      {"HammingWindow", 17, "$size", kWindow, CosineWindow(25.0 / 46, 21.0 / 46, 0)},
      {"HannWindow", 17, "$size", kWindow, CosineWindow(0.5, 0.5, 0)},
      {"MelWeightMatrix", 17,
       "$num_mel_bins $dft_length $sample_rate $lower_edge_hertz $upper_edge_hertz",
       "@output_datatype", ImportMelWeightMatrix},
      {"STFT", 17, "signal $frame_step window? $frame_length?", "onesided", Formula(Stft)},
  };
}

}  // namespace ferry::onnx_import
