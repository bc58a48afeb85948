#include "compiler/onnx/ops/fourier.h"

#include <cmath>
#include <functional>
#include <numbers>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/ops/contraction.h"

namespace ferry::onnx_import {
namespace {

// Up to this length, one product by a table is quicker than two smaller ones and their shuffles.
constexpr int64_t kMaxDirect = 512;

constexpr int64_t kMaxLength = 1 << 30;
// A larger table is left for the graph to compute.
constexpr int64_t kMaxTableElements = 1 << 22;

constexpr double kTurn = -2 * std::numbers::pi;

Complex Times(const Complex& a, const Complex& b,
              const std::function<Value(Value, Value)>& product = std::multiplies<>()) {
  if (!a.imaginary) return {product(a.real, b.real), product(a.real, b.imaginary)};
  return {product(a.real, b.real) - product(a.imaginary, b.imaginary),
          product(a.real, b.imaginary) + product(a.imaginary, b.real)};
}

Complex Conjugate(const Complex& x) { return {x.real, -x.imaginary}; }

// exp(-2 pi i steps / period), for int64 steps.
Complex Rotation(Value steps, const Size& period, DType dtype) {
  const Value within = Cast(Apply("mod", {steps, SizeLike(steps, period)}), dtype);
  const Value angle = within / SizeLike(within, period) * kTurn;
  return {Apply("cos", {angle}), Apply("sin", {angle})};
}

// The rotation by row * column, as a matrix in the type of `like`.
Complex Table(Value like, const Size& rows, const Size& columns, const Size& period) {
  Graph& graph = like.graph();
  const std::optional<Dims> dims = ConstantDims({rows, columns});
  if (!dims || !period.constant() ||
      rows.offset() > kMaxTableElements / std::max<int64_t>(columns.offset(), 1))
    return Rotation(Unsqueeze(Iota(graph, rows), 1) * Iota(graph, columns), period, like.dtype());
  Tensor cosines(like.dtype(), *dims);
  Tensor sines(like.dtype(), *dims);
  for (int64_t i = 0; i < cosines.elements(); ++i) {
    const int64_t steps = (i / columns.offset()) * (i % columns.offset()) % period.offset();
    const double angle = kTurn * static_cast<double>(steps) / static_cast<double>(period.offset());
    cosines.SetDouble(i, std::cos(angle));
    sines.SetDouble(i, std::sin(angle));
  }
  return {graph.AddConstant(cosines), graph.AddConstant(sines)};
}

Complex Direct(const Complex& x, const Size& count) {
  const Size& length = x.real.shape().back();
  return Times(x, Table(x.real, length, count, length), Multiply);
}

using Transform = std::function<Complex(const Complex&)>;

// Cooley and Tukey's: with the axis as a matrix of `rows` rows, transform the columns, turn each
// element, and transform the rows.
Complex InTwoSteps(const Complex& x, const Size& rows, const Size& columns,
                   const Transform& whole) {
  const Shape shape = x.real.shape();
  const Shape matrices = {Product(DropLast(shape, 1)), rows, columns};
  const Complex down = whole(x.Map([&](Value v) { return Transposed(Reshape(v, matrices)); }));
  const Complex turned = Times(down, Table(x.real, columns, rows, rows * columns));
  return whole(turned.Map(Transposed)).Map([&](Value v) { return Reshape(Transposed(v), shape); });
}

// Bluestein's, for any length: a convolution with a chirp, by transforms of a square length.
Complex ByChirps(Scope& scope, const Complex& x) {
  const int axis = x.real.rank() - 1;
  const Size length = x.real.shape().back();
  const Size side = scope.SizeFrom(Int64(Sqrt(SizeLike(x.real, 2 * length)) + 1));
  const Size padded = side * side;
  const auto transform = [&](const Complex& v) {
    return InTwoSteps(v, side, side, [&](const Complex& part) { return Direct(part, side); });
  };
  const auto chirp_at = [&](Value k) { return Rotation(k * k, 2 * length, x.real.dtype()); };
  const Complex chirp = chirp_at(Iota(scope.graph(), length));
  const Value places = Iota(scope.graph(), padded);
  const Complex filter =
      transform(Conjugate(chirp_at(Smaller(places, SizeLike(places, padded) - places))));
  const Complex signal =
      transform(Times(x, chirp).Map([&](Value v) { return PadAxis(v, axis, 0, padded - length); }));
  const Complex convolved = Conjugate(transform(Conjugate(Times(signal, filter))));
  return Times(
      convolved.Map([&](Value v) { return SliceAxis(v, axis, 0, length) / SizeLike(v, padded); }),
      chirp);
}

int64_t LargestSmallFactor(int64_t number) {
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(number)));
  while (number % factor != 0) --factor;
  return factor;
}

}  // namespace

Complex Fourier(Scope& scope, const Complex& x, const Size& count) {
  const Size length = x.real.shape().back();
  if (ProvablyAtMost(length, kMaxDirect)) return Direct(x, count);
  if (length.constant() > kMaxLength) Unsupported("a transform may be at most %d long", kMaxLength);
  const int64_t rows = length.constant() ? LargestSmallFactor(length.offset()) : 1;
  const Transform whole = [&](const Complex& part) {
    return Fourier(scope, part, part.real.shape().back());
  };
  const Complex all = rows == 1 ? ByChirps(scope, x) : InTwoSteps(x, rows, length / rows, whole);
  return all.Map([&](Value v) { return SliceAxis(v, v.rank() - 1, 0, count); });
}

}  // namespace ferry::onnx_import
