// Matrix products.

#include <cmath>

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

Value Scaled(Value x, double factor) {
  if (!IsFloat(x.dtype()) && factor != std::trunc(factor)) {
    Unsupported("scaling integers by %g is not supported", factor);
  }
  return factor == 1 ? x : x * ScalarLike(x, factor);
}

Value ImportGemm(NodeReader& n) {
  const auto matrix = [&](int input, std::string_view transposed) {
    if (n.In(input).rank() != 2) Fail("%s must be a matrix", n.Describe(input));
    return n.Flag(transposed) ? Transpose(n.In(input), {1, 0}) : n.In(input);
  };
  const Value product =
      Scaled(Apply("matmul", {matrix(0, "transA"), matrix(1, "transB")}), n.Float("alpha", 1));
  const double beta = n.Float("beta", 1);
  if (!n.In(2) || beta == 0) return product;
  n.RequireFitsWithin(2, product.shape());
  return product + Scaled(n.In(2), beta);
}

// A vector is a row on the left and a column on the right, and the result lacks the added axis.
Value ImportMatMul(NodeReader& n) {
  n.RequireRank(0, 1);
  n.RequireRank(1, 1);
  const Value a = n.In(0);
  const Value b = n.In(1);
  const Value product =
      Apply("matmul", {ExpandRank(a, 2), b.rank() == 1 ? Reshape(b, {b.shape()[0], 1}) : b});
  Shape shape = product.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return Reshape(product, shape);
}

}  // namespace

OperatorRows ContractionOperators() {
  return {
      {"Gemm", 7, "A B C?", "alpha beta transA transB", ImportGemm},
      {"MatMul", 1, "A B", "", ImportMatMul},
  };
}

}  // namespace ferry::onnx_import
