#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// About what one workgroup should reduce.
constexpr int64_t kTermsPerPart = 8192;
constexpr int64_t kMaxParts = 1024;
// With a symbolic count of terms, the parts are this many, if the results are no more than this.
constexpr int64_t kSymbolicParts = 128;

int64_t CountParts(const Size& rows, const Size& terms) {
  if (terms.constant()) return std::min(terms.offset() / kTermsPerPart, kMaxParts);
  return rows.constant() && rows.offset() <= kSymbolicParts ? kSymbolicParts : 1;
}

// Lengthens the rows of a matrix with terms that change no result of `op`.
Value Lengthen(Value matrix, const Size& length, const std::string& op) {
  const Attrs attrs = {{"pads", Shape{0, 0, 0, length - matrix.shape()[1]}},
                       {"mode", op == "reduce_max" || op == "reduce_min" ? "edge" : "constant"}};
  return matrix.graph().Add("pad", {matrix, ScalarLike(matrix, op == "reduce_prod" ? 1 : 0)},
                            attrs);
}

Value Split(const Node& node, Value x) {
  const bool mean = node.Is("reduce_mean");
  if (!node.op->name.starts_with("reduce_") || (mean && !IsFloat(x.dtype()))) return {};
  const std::vector<int> axes = Call(node).Axes("axes");
  const Size rows = Product(node.types[0].shape);
  const Size terms = Product(Permute(x.shape(), axes));
  const int64_t parts = CountParts(rows, terms);
  if (parts < 2) return {};

  Graph& graph = x.graph();
  Permutation order = IdentityOrder(x.rank());
  std::ranges::stable_partition(order,
                                [&](int axis) { return std::ranges::count(axes, axis) == 0; });
  const std::string op = mean ? "reduce_sum" : node.op->name;
  const Size length = CeilDiv(terms, parts);
  Value y = Reshape(Transpose(Cast(x, ComputeType(x.dtype())), order), {rows, terms});
  y = Reshape(Lengthen(y, parts * length, op), {rows, parts, length});
  for (const int axis : {2, 1}) y = graph.Add(op, {y}, {{"axes", Shape{axis}}});
  if (mean) y = y / SizeValue(graph, terms, y.dtype());
  return Reshape(Cast(y, x.dtype()), node.types[0].shape);
}

}  // namespace

Graph SplitReductions(const Graph& graph) {
  return Rewrite(graph, [](Graph&, const Node& node, const Values& inputs) {
    const Value split = inputs.empty() ? Value() : Split(node, inputs[0]);
    return split ? Values{split} : Values{};
  });
}

}  // namespace ferry
