#include "compiler/ops/winograd_matrices.h"

#include <cmath>
#include <functional>

#include "compiler/graph/builder.h"

namespace ferry {
namespace {

Coefficients Tabulate(int rows, int columns, const std::function<double(int, int)>& element) {
  Coefficients matrix(rows);
  for (int i = 0; i < rows * columns; ++i)
    matrix[i / columns].push_back(element(i / columns, i % columns));
  return matrix;
}

// The term of this degree, of a polynomial with `terms`, at one of the points.
double Term(std::span<const double> points, int point, int degree, int terms) {
  if (point == std::ssize(points)) return degree == terms - 1 ? 1 : 0;
  return std::pow(points[point], degree);
}

}  // namespace

Coefficients WeightMatrix(std::span<const double> points) {
  const int count = static_cast<int>(points.size());
  return Tabulate(count + 1, 3, [&](int point, int degree) {
    double scale = 1;
    for (int p = 0; p < count && point < count; ++p)
      scale *= p == point ? 1 : points[point] - points[p];
    return Term(points, point, degree, 3) / scale;
  });
}

// Each row has the coefficients, lowest first, of the product of (x - p) over the other points.
Coefficients InputMatrix(std::span<const double> points) {
  const int count = static_cast<int>(points.size());
  Coefficients matrix = Tabulate(count + 1, count + 1, [](int, int k) { return k == 0 ? 1 : 0; });
  for (int point = 0; point <= count; ++point) {
    std::vector<double>& product = matrix[point];
    for (int p = 0; p < count; ++p) {
      for (int k = count; k >= 0 && p != point; --k)
        product[k] = (k > 0 ? product[k - 1] : 0) - (points[p] * product[k]);
    }
  }
  return matrix;
}

Coefficients OutputMatrix(std::span<const double> points) {
  const int size = static_cast<int>(points.size()) - 1;
  return Tabulate(size, size + 2, [&](int k, int point) { return Term(points, point, k, size); });
}

Value TransformAxes(const Coefficients& matrix, Value x) {
  const int64_t rows = std::ssize(matrix);
  const int64_t columns = std::ssize(matrix[0]);
  std::vector<double> elements;
  for (const std::vector<double>& row : matrix) elements = Join(elements, row);
  const Value m = x.graph().AddConstant(Tensor::FromDoubles(x.dtype(), {rows, columns}, elements));
  const Shape rest = DropFirst(x.shape(), 2);
  const Value across = Apply("matmul", {m, Reshape(x, {columns, columns, Product(rest)})});
  return Reshape(Apply("matmul", {m, Reshape(across, {columns, rows * Product(rest)})}),
                 Join({rows, rows}, rest));
}

}  // namespace ferry
