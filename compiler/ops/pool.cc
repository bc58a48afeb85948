// Pools over 1, 2 or 3 spatial axes, and their gradients.

#include <algorithm>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"
#include "compiler/ops/window.h"

namespace ferry {
namespace {

using loop::Opcode;

// The last input is x, and any before it has the shape of x's pool.
int InputX(const Call& c) { return c.input_count() - 1; }

// For a layout with no blocks.
Window PoolWindow(const Call& c) {
  const std::string letters = DataLayout(c).Letters();
  const int spatial = c.In(0).rank() - 2;
  std::vector<int> axes;
  for (const char letter : ChannelsFirst(spatial).substr(2))
    axes.push_back(static_cast<int>(letters.find(letter)));
  return WindowOf(c, axes, c.Sizes("pool_size", spatial, 0), c.Flag("ceil_mode"), InputX(c));
}

Shape PooledShape(const Call& c) { return ShapeAfter(c, PoolWindow(c), InputX(c)); }

// The inputs with their channels first, and the attributes to go with them.
std::pair<Values, Attrs> ChannelsFirstArguments(const Call& c, Value first) {
  Values inputs = {first};
  if (c.Has(1)) inputs.push_back(FromLayout(c, 1, DataLayout(c), ChannelsFirst(first.rank() - 2)));
  Attrs attrs = c.node().attrs;
  attrs["layout"] = "";
  return {inputs, attrs};
}

Op PoolWithAttrs(std::string name, std::string description) {
  return WindowOp(std::move(name), std::move(description))
      .RequiredAttr("pool_size", AttrKind::kSizes)
      .Attr("ceil_mode", 0)
      .Attr("count_include_pad", 0)
      .Attr("layout", "")
      .Pattern(Fusion::kReduction);
}

// One whose compute takes any order of axes.
Op Pool(std::string name, std::string description) {
  return PoolWithAttrs(std::move(name), std::move(description))
      .Legalize([](const Call& c) { return DataLayout(c).HasBlocks(); },
                [](const Call& c) {
                  return InChannelsFirst(c, DataLayout(c), [&](Value first) {
                    const auto [inputs, attrs] = ChannelsFirstArguments(c, first);
                    return Apply(c.node().op->name, inputs, attrs);
                  });
                })
      .Layout([](const Call& c, const Permutation& order) {
        return Attrs{{"layout", Permute(DataLayout(c).Letters(), order)}};
      });
}

Expr Pooled(Opcode combine, const Call& c, const Index& i) {
  return ReduceWindow(combine, PoolWindow(c), i,
                      [&](const Index& source, const Index&) { return c.In(0)(source); });
}

// What the sum of the window at `i` is divided by.
Expr Divisor(const Call& c, const Index& i) {
  const bool with_padding = c.Flag("count_include_pad");
  Expr count = 1;
  for (const WindowAxis& w : PoolWindow(c)) {
    const Size begin = with_padding ? -w.pad_before : 0;
    const Size end = with_padding ? w.input + w.pad_after : w.input;
    count = count * (w.FirstTapFrom(i[w.axis], end) - w.FirstTapFrom(i[w.axis], begin));
  }
  return Cast(ComputeType(c.In(0).dtype), count);
}

OpDef MaxPool() {
  return Pool("max_pool",
              "The largest in each window, over 1 to 3 spatial axes. Sizes are as PyTorch's.")
      .Input("x")
      .Type(
          [](const Call& c) { return TensorType{CommonType(c, Takes::kNumbers), PooledShape(c)}; })
      .Compute([](const Call& c, const Index& i) { return Pooled(Opcode::kMax, c, i); })
      .Gradient([](const Call& c, Value dy) {
        return Values{Apply("max_pool_grad", {dy, c.Arg(0)}, c.node().attrs)};
      });
}

OpDef AvgPool() {
  return Pool("avg_pool",
              "The mean of each window, over 1 to 3 spatial axes. `count_include_pad` counts the "
              "padding, but never the overhang of `ceil_mode`.")
      .Input("x")
      .Type([](const Call& c) { return TensorType{CommonType(c, Takes::kFloats), PooledShape(c)}; })
      .Compute(
          [](const Call& c, const Index& i) { return Pooled(Opcode::kAdd, c, i) / Divisor(c, i); })
      .Gradient([](const Call& c, Value dy) {
        return Values{Apply("avg_pool_grad", {dy, c.Arg(0)}, c.node().attrs)};
      });
}

OpDef MaxPoolIndices() {
  return PoolWithAttrs("max_pool_indices",
                       "The row-major offset in x of each window's first largest, or the largest "
                       "int64 if the window is all padding.")
      .Input("x")
      .Internal()
      .Flat()
      .Type([](const Call& c) {
        CommonType(c, Takes::kNumbers);
        if (DataLayout(c).HasBlocks()) Fail("\"layout\" must have no blocks");
        return TensorType{DType::kInt64, PooledShape(c)};
      })
      .Compute([](const Call& c, const Index& i) {
        const Operand x = c.In(0);
        const Expr largest = Pooled(Opcode::kMax, c, i);
        return ReduceWindow(Opcode::kMin, PoolWindow(c), i, [&](const Index& source, const Index&) {
          const Expr element = x(source);
          return Select(Equal(element, largest) | IsNan(element),
                        Cast(DType::kInt64, Flatten(source, x.shape)),
                        Identity(Opcode::kMin, DType::kInt64));
        });
      });
}

// Adds each element of out_grad to the place in its plane that the largest came from.
Value Unpool(const Call& c, Value out_grad) {
  const auto [inputs, attrs] = ChannelsFirstArguments(c, out_grad);
  const Value x = inputs[1];
  const Value offsets = Apply("max_pool_indices", {x}, attrs);
  const std::string problem =
      absl::StrFormat("%s must have the shape of the pool of %s, which is %s with channels first",
                      c.Describe(0), c.Describe(1), ToString(offsets.shape()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    c.RequireEqual(out_grad.shape()[axis], offsets.shape()[axis], "%s", problem);
  }
  const auto planes = [](Value v) {
    return Reshape(v, {ProductOf(v.shape(), 0, 2), ProductOf(v.shape(), 2, v.rank())});
  };
  const Shape shape = planes(x).shape();
  const Value starts = AlongAxis(Iota(c.graph(), shape[0]) * SizeValue(c.graph(), shape[1]), 0, 2);
  const Value found = Apply("less", {planes(offsets), SizeValue(c.graph(), Product(shape))});
  const Values scattered = {Zeros(c.graph(), {x.dtype(), shape}),
                            OnlyWhere(found, planes(offsets) - starts),
                            OnlyWhere(found, planes(out_grad))};
  return Reshape(Apply("scatter_elements", scattered, {{"axis", 1}}), x.shape());
}

OpDef MaxPoolGrad() {
  return PoolWithAttrs("max_pool_grad",
                       "The gradient of max_pool's x. A tie goes to the first largest.")
      .Input("out_grad")
      .Input("x")
      .Expand([](const Call& c) {
        CommonType(c, Takes::kFloats);
        return InChannelsFirst(c, DataLayout(c),
                               [&](Value out_grad) { return Unpool(c, out_grad); });
      });
}

// Sums, for the axes of the window from `k` on, over the taps by which some window reaches `i`.
Expr SharesOf(const Call& c, const Window& window, size_t k, Index i, const Expr& reaches) {
  if (k == window.size()) return IfThenElse(reaches, c.In(0)(i) / Divisor(c, i), 0);
  const WindowAxis& w = window[k];
  const Expr here = i[w.axis];
  return Reduce(Opcode::kAdd, w.taps, [&](const Expr& tap) {
    const Expr distance = here - w.Source(0, tap);
    i[w.axis] = distance / w.stride;
    return SharesOf(
        c, window, k + 1, i,
        reaches & Equal(distance % w.stride, 0) & (distance >= 0) & (i[w.axis] < w.output));
  });
}

OpDef AvgPoolGrad() {
  return Pool("avg_pool_grad", "The gradient of avg_pool's x.")
      .Input("out_grad")
      .Input("x")
      .Type([](const Call& c) {
        c.RequireRank(1, c.In(0).rank());
        RequireShape(c, 0, PooledShape(c), "the shape of the pool of " + c.Describe(1));
        return TensorType{CommonType(c, Takes::kFloats), c.In(1).shape};
      })
      .Compute([](const Call& c, const Index& i) {
        return SharesOf(c, PoolWindow(c), 0, i, loop::Bool(true));
      })
      .Gradient(
          [](const Call& c, Value dy) { return Values{Apply("avg_pool", {dy}, c.node().attrs)}; });
}

}  // namespace

std::vector<OpDef> PoolOps() {
  return {MaxPool(), AvgPool(), MaxPoolIndices(), MaxPoolGrad(), AvgPoolGrad()};
}

}  // namespace ferry
