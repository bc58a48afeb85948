// Operators that move elements without changing them.

#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

OpDef ReshapeOp() {
  return Op("reshape",
            "The same elements in the same order, in another shape. One size may be -1, for the "
            "rest.")
      .Input("x")
      .RequiredAttr("shape", AttrKind::kSizes)
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        Shape shape = c.Sizes("shape");
        const std::string problem = c.Describe(0) + " cannot take the shape " + ToString(shape);
        if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
          *rest = Product(c.In(0).shape) / -Product(shape);
        }
        for (const Size& size : shape) c.RequireAtMost(0, size, "%s", problem);
        c.RequireEqual(Product(c.In(0).shape), Product(shape), "%s", problem);
        return TensorType{c.In(0).dtype, shape};
      })
      .Compute([](const Call& c, const Index& i) {
        return c.In(0)(Unflatten(Flatten(i, c.Out().shape), c.In(0).shape));
      })
      .Gradient([](const Call& c, Value dy) { return Values{Reshape(dy, c.In(0).shape)}; });
}

OpDef TransposeOp() {
  return Op("transpose", "Reorders the axes: axis j of the result is axis order[j] of x.")
      .Input("x")
      .RequiredAttr("order", AttrKind::kSizes)
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        const std::vector<int64_t> order = c.Ints("order");
        const Permutation axes = IdentityOrder(c.In(0).rank());
        if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
          Fail("the order %s must name each axis of %s once", ToString(order), c.Describe(0));
        }
        return TensorType{c.In(0).dtype, Permute(c.In(0).shape, OrderOf(c.node()))};
      })
      .Compute([](const Call& c, const Index& i) {
        return c.In(0)(Permute(i, Inverse(OrderOf(c.node()))));
      })
      .Gradient([](const Call& c, Value dy) {
        return Values{Transpose(dy, Inverse(OrderOf(c.node())))};
      });
}

TensorType SliceType(const Call& c) {
  const Operand x = c.In(0);
  const Shape begin = c.Sizes("begin", x.rank(), 0);
  const Shape step = c.Sizes("step", x.rank(), 1);
  const Shape shape = c.Sizes("shape", x.rank(), 1);
  const std::string problem = absl::StrFormat("a slice of %s elements from %s leaves %s",
                                              ToString(shape), ToString(begin), c.Describe(0));
  for (int axis = 0; axis < x.rank(); ++axis) {
    c.RequireAtMost(0, shape[axis], "%s", problem);
    // An empty slice may begin anywhere.
    const Size any = Min(shape[axis], 1);
    for (const Size& end : {begin[axis], begin[axis] + (shape[axis] - 1) * step[axis]}) {
      if (ProvablyAtMost(0, end) && ProvablyAtMost(end + 1, x.shape[axis])) continue;
      if (begin[axis] == 0 && step[axis] == 1 && ProvablyAtMost(shape[axis], x.shape[axis]))
        continue;
      c.RequireAtMost(0, any * end, "%s", problem);
      c.RequireAtMost(any * (end + 1), x.shape[axis], "%s", problem);
    }
  }
  return {x.dtype, shape};
}

// The layout rule of slice and spread.
Attrs FollowRuns(const Call& c, const Permutation& order) {
  return {{"begin", Permute(c.Sizes("begin", c.In(0).rank(), 0), order)},
          {"shape", Permute(c.Out().shape, order)},
          {"step", Permute(c.Sizes("step", c.In(0).rank(), 1), order)}};
}

OpDef Slice() {
  return Op("slice", "Along each axis, `shape` elements from `begin`, `step` apart.")
      .Input("x")
      .Attr("begin", Shape())
      .RequiredAttr("shape", AttrKind::kSizes)
      .Attr("step", Shape())
      .Pattern(Fusion::kInjective)
      .Type(SliceType)
      .Compute([](const Call& c, Index i) {
        const Shape begin = c.Sizes("begin", c.In(0).rank(), 0);
        const Shape step = c.Sizes("step", c.In(0).rank(), 1);
        for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = i[axis] * step[axis] + begin[axis];
        return c.In(0)(i);
      })
      .Layout(FollowRuns)
      .Gradient([](const Call& c, Value dy) {
        return Values{Apply(
            "spread", {dy},
            {{"begin", c.Sizes("begin")}, {"shape", c.In(0).shape}, {"step", c.Sizes("step")}})};
      });
}

Expr SpreadElement(const Call& c, Index i) {
  const Operand x = c.In(0);
  const Shape begin = c.Sizes("begin", x.rank(), 0);
  const Shape step = c.Sizes("step", x.rank(), 1);
  Expr placed = loop::Bool(true);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t apart = step[axis].offset();
    const Expr distance = (i[axis] - begin[axis]) * (apart < 0 ? -1 : 1);
    i[axis] = distance / std::abs(apart);
    placed =
        placed & Equal(distance % std::abs(apart), 0) & (i[axis] >= 0) & (i[axis] < x.shape[axis]);
  }
  const Expr element = x(i);
  return Select(placed, Guard(placed, element), c.Has(1) ? c.In(1)({}) : 0);
}

// Pads dy until it covers every element of x, and slices those out.
Values SpreadGradient(const Call& c, Value dy) {
  const Operand x = c.In(0);
  Shape begin = c.Sizes("begin", x.rank(), 0);
  const Shape step = c.Sizes("step", x.rank(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size last = begin[axis] + (x.shape[axis] - 1) * step[axis];
    const bool rising = step[axis].offset() > 0;
    const Size before = Max(-(rising ? begin[axis] : last), 0);
    dy = PadAxis(dy, axis, before, Max((rising ? last : begin[axis]) + 1 - dy.shape()[axis], 0));
    begin[axis] = begin[axis] + before;
  }
  return {Apply("slice", {dy}, {{"begin", begin}, {"shape", x.shape}, {"step", step}})};
}

OpDef Spread() {
  return Op("spread",
            "Undoes a slice: puts x, from `begin` and `step` apart, among a scalar value or zeros. "
            "What falls outside `shape` is dropped.")
      .Input("x")
      .OptionalInput("value")
      .Attr("begin", Shape())
      .RequiredAttr("shape", AttrKind::kSizes)
      .Attr("step", Shape())
      .Internal()
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        const int rank = c.In(0).rank();
        if (c.Has(1)) c.RequireRank(1, 0);
        c.Sizes("begin", rank, 0);
        for (const int64_t step : c.Ints("step")) {
          if (step == 0)
            Fail("\"step\" is %s, but must have no 0", ToString(c.Sizes("step", rank, 1)));
        }
        RequireNoNegativeSize(c, "shape");
        return TensorType{CommonType(c, Takes::kAny), c.Sizes("shape", rank, 1)};
      })
      .Compute(SpreadElement)
      .Layout(FollowRuns)
      .Gradient(SpreadGradient);
}

OpDef Dilate() {
  return Op("dilate",
            "Sets elements `strides` apart, one stride for each axis, with `value` between.")
      .Input("x")
      .RequiredAttr("strides", AttrKind::kSizes)
      .Attr("value", 0.0)
      .Pattern(Fusion::kInjective)
      .Expand([](const Call& c) {
        const Value x = c.Arg(0);
        const Shape strides = PositiveNumbers(c, "strides", x.rank());
        Shape shape = x.shape();
        for (int axis = 0; axis < x.rank(); ++axis)
          shape[axis] = Max((shape[axis] - 1) * strides[axis] + 1, 0);
        return Apply("spread", {x, ScalarLike(x, c.FloatFor("value", x.dtype()))},
                     {{"shape", shape}, {"step", strides}});
      });
}

TensorType ConcatType(const Call& c) {
  const int axis = c.Axis("axis");
  Shape shape = c.In(0).shape;
  for (int k = 1; k < c.input_count(); ++k) {
    const Shape& other = c.In(k).shape;
    const std::string problem =
        absl::StrFormat("%s and %s differ outside axis %d", c.Describe(0), c.Describe(k), axis);
    if (other.size() != shape.size()) Fail("%s", problem);
    for (int a = 0; a < std::ssize(shape); ++a) {
      if (a != axis) c.RequireEqual(shape[a], other[a], "%s", problem);
      shape[a] = a == axis ? shape[a] + other[a] : Simpler(shape[a], other[a]);
    }
  }
  return {CommonType(c, Takes::kAny), shape};
}

// The element of the inputs from `first` up to `last`, by halving.
Expr ConcatElement(const Call& c, Index i, int axis, int first, int last) {
  if (last - first == 1) return c.In(first)(i);
  const int middle = (first + last) / 2;
  Size boundary = 0;
  for (int k = first; k < middle; ++k) boundary = boundary + c.In(k).shape[axis];
  const Expr before = i[axis] < boundary;
  const Expr low = ConcatElement(c, i, axis, first, middle);
  i[axis] = i[axis] - boundary;
  return IfThenElse(before, low, ConcatElement(c, i, axis, middle, last));
}

OpDef Concat() {
  return Op("concat", "Joins tensors along one axis.")
      .VariadicInput("x")
      .RequiredAttr("axis", AttrKind::kSize)
      .Type(ConcatType)
      .Compute([](const Call& c, const Index& i) {
        return ConcatElement(c, i, c.Axis("axis"), 0, c.input_count());
      })
      .Layout(FollowAxis)
      .Gradient([](const Call& c, Value dy) {
        const int axis = c.Axis("axis");
        Values parts;
        Size begin = 0;
        for (const Value& x : c.node().inputs) {
          parts.push_back(SliceAxis(dy, axis, begin, x.shape()[axis]));
          begin = begin + x.shape()[axis];
        }
        return parts;
      });
}

OpDef FifoBuffer() {
  return Op("fifo_buffer",
            "The last entries of concat(buffer, x) along an axis, as many as the buffer has: a "
            "sliding window for streaming.")
      .Input("x")
      .Input("buffer")
      .RequiredAttr("axis", AttrKind::kSize)
      .Pattern(Fusion::kInjective)
      .Expand([](const Call& c) {
        const int axis = c.Axis("axis");
        ConcatType(c);
        const Size& arriving = c.In(0).shape[axis];
        const Size& length = c.In(1).shape[axis];
        const Size taken = Min(arriving, length);
        return Apply("concat",
                     {SliceAxis(c.Arg(1), axis, taken, length - taken),
                      SliceAxis(c.Arg(0), axis, arriving - taken, taken)},
                     {{"axis", axis}});
      });
}

}  // namespace

std::vector<OpDef> MovementOps() {
  return {ReshapeOp(), TransposeOp(), Slice(), Spread(), Dilate(), Concat(), FifoBuffer()};
}

}  // namespace ferry
