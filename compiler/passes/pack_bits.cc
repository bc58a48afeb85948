// Sums of popcounts as packed contractions: one for each pair of planes, with the last one's result
// added in its tail.

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/packing.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// Each is a kernel to compile.
constexpr int64_t kMostPairs = 16;

// Counts the bits in x [N, spatial..., words] and w [O, taps..., words], as [N, spatial..., O].
Value Count(PanelFormat::Kind kind, Value x, Value w, const Attrs& window, const Target& target) {
  const Permutation order = ChannelsLast(x.rank());
  const Value plain =
      x.rank() == 2
          ? Apply("matmul", {x, SwapAxes(w, 0, 1)})
          : Apply("conv", {Transpose(x, Inverse(order)), Transpose(w, Inverse(order))}, window);
  const Values& in = plain.node().inputs;
  const Packing packing(plain.node(), target, {kind});
  const Value counts = packing.Contract(in[0], packing.Weights(in[1]));
  return x.rank() == 2 ? counts : Transpose(counts, order);
}

Value Plane(Value planes, int64_t plane) {
  const int axis = planes.rank() - 2;
  return Reshape(SliceAxis(planes, axis, plane, 1), Replace(planes.shape(), axis, {}));
}

// The set bits in each row of w.
Value BitsOf(Value w) {
  const Size depth = Product(DropFirst(w.shape(), 1));
  const Value ones = Zeros(w.graph(), {DType::kUInt32, {1, 1, depth}}) + UINT32_MAX;
  return Reshape(Apply("popcount_conv", {ones, Reshape(w, {w.shape()[0], 1, depth})}),
                 {w.shape()[0]});
}

// Where a weight's bits count -1 and +1, the product is popcount(w) - popcount(x xor w).
Value ByPlanes(const Node& node, const Values& in, const Target& target) {
  using enum PanelFormat::Kind;
  const Call c(node);
  const Size& data_planes = in[0].shape().end()[-2];
  const Size& weight_planes = in[1].shape().end()[-2];
  const std::optional<int64_t> pairs = (data_planes * weight_planes).constant();
  if (node.types[0].dtype != DType::kInt32 || pairs < 1 || pairs > kMostPairs) return {};
  Attrs window = node.attrs;
  window.erase("unipolar");
  window.erase("dtype");
  Value total;
  for (int64_t q = 0; q < weight_planes.offset(); ++q) {
    const Value w = Plane(in[1], q);
    for (int64_t p = 0; p < data_planes.offset(); ++p) {
      Value term = Count(c.Flag("unipolar") ? kDifferentBits : kCommonBits, Plane(in[0], p), w,
                         window, target);
      if (c.Flag("unipolar")) term = BitsOf(w) - term;
      if (p + q > 0)
        term = Apply("left_shift", {term, ScalarLike(term, static_cast<double>(p + q))});
      total = total ? term + total : term;
    }
  }
  return total;
}

Value BinaryDense(const Values& in, const Target& target) {
  const Value differences = Count(PanelFormat::Kind::kDifferentBits, in[0], in[1], {}, target);
  const Value depth = SizeValue(in[0].graph(), 32 * in[0].shape()[1], DType::kInt32);
  return Cast(depth - (differences + differences), DType::kFloat32);
}

}  // namespace

Graph PackBits(const Graph& graph, const Target& target, LayerNotes& notes) {
  return Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) -> Values {
    if (!node.Is("popcount_conv") && !node.Is("binary_dense")) return {};
    notes.Add(node, "popcounts");
    const Value packed =
        node.Is("binary_dense") ? BinaryDense(inputs, target) : ByPlanes(node, inputs, target);
    return packed ? Values{packed} : Values{};
  });
}

}  // namespace ferry
