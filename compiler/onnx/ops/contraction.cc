#include "compiler/onnx/ops/contraction.h"

#include "compiler/onnx/expand.h"
#include "compiler/onnx/node_reader.h"

namespace ferry::onnx_import {
namespace {

Value ImportMatMul(NodeReader& n) {
  n.RequireRank(0, 1);
  n.RequireRank(1, 1);
  return Multiply(n.In(0), n.In(1));
}

}  // namespace

Value Multiply(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) Fail("a scalar is not a matrix");
  const Values matrices =
      BroadcastFound({ExpandRank(a, 2), b.rank() == 1 ? Unsqueeze(b, 1) : b}, /*kept=*/2);
  const Value product = Matmul(matrices[0], matrices[1]);
  Shape shape = product.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return Reshape(product, shape);
}

Value GemmOperand(NodeReader& n, int input, std::string_view transposed) {
  if (n.In(input).rank() != 2) Fail("%s must be a matrix", n.Describe(input));
  return n.Flag(transposed) ? Transposed(n.In(input)) : n.In(input);
}

Value ImportGemm(NodeReader& n) {
  const Value a = GemmOperand(n, 0, "transA");
  const Value product = Scaled(Matmul(a, GemmOperand(n, 1, "transB")), n.Float("alpha", 1));
  const double beta = n.Float("beta", 1);
  if (!n.In(2) || beta == 0) return product;
  n.RequireFitsWithin(2, product.shape());
  return product + Scaled(n.In(2), beta);
}

OperatorRows ContractionOperators() {
  return {
      {"Det", 11, "X", "", Formula([](NodeReader&, Value x) { return Apply("determinant", {x}); })},
      {"Gemm", 7, "A B C?", "alpha beta transA transB", ImportGemm},
      {"MatMul", 1, "A B", "", ImportMatMul},
  };
}

}  // namespace ferry::onnx_import
