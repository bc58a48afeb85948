// Operators that move elements without changing them.

#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

OpDef ReshapeOp() {
  return Op("reshape", "The same elements in the same order, in another shape.")
      .Input("x")
      .RequiredAttr("shape", AttrKind::kSizes)
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        const Shape& shape = c.Sizes("shape");
        const std::string problem = c.Describe(0) + " cannot take the shape " + ToString(shape);
        for (const Size& size : shape) c.RequireAtMost(0, size, "%s", problem);
        c.RequireEqual(Product(c.In(0).shape), Product(shape), "%s", problem);
        return TensorType{c.In(0).dtype, shape};
      })
      .Compute([](const Call& c, const Index& i) {
        return c.In(0)(Unflatten(Flatten(i, c.Out().shape), c.In(0).shape));
      });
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
      .Layout([](const Call& c, const Permutation& order) {
        return Attrs{{"begin", Permute(c.Sizes("begin", c.In(0).rank(), 0), order)},
                     {"shape", Permute(c.Out().shape, order)},
                     {"step", Permute(c.Sizes("step", c.In(0).rank(), 1), order)}};
      });
}

TensorType ConcatType(const Call& c) {
  const int axis = c.Axis("axis");
  Shape shape = c.In(0).shape;
  for (int k = 1; k < c.input_count(); ++k) {
    const Shape& other = c.In(k).shape;
    const std::string problem = absl::StrFormat("%s and %s differ outside axis %d",
                                                ToString(c.In(0).shape), ToString(other), axis);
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
      .Layout(FollowAxis);
}

// One axis of a pad: what is left after cropping, and where that lies in x and in the result.
struct PadAxis {
  Size kept, source_begin, result_begin, result_size;
};

PadAxis PadAxisOf(const Call& c, int axis) {
  const Operand x = c.In(0);
  const Shape pads = c.Sizes("pads", 2 * x.rank(), 0);
  const Size& before = pads[axis];
  const Size& after = pads[x.rank() + axis];
  return {x.shape[axis] + Min(before, 0) + Min(after, 0), -Min(before, 0), Max(before, 0),
          x.shape[axis] + before + after};
}

TensorType PadType(const Call& c) {
  const std::string& mode = c.String("mode");
  if (mode != "constant" && mode != "edge" && mode != "reflect" && mode != "wrap") {
    Fail("\"mode\" is \"%s\", but must be constant, edge, reflect or wrap", mode);
  }
  if (c.Has(1) && Product(c.In(1).shape) != 1) Fail("%s must be one element", c.Describe(1));
  Shape shape;
  for (int axis = 0; axis < c.In(0).rank(); ++axis) {
    const PadAxis pad = PadAxisOf(c, axis);
    if (pad.kept != c.In(0).shape[axis]) {
      c.RequireAtMost(0, pad.kept, "the pads %s crop more than %s has", ToString(c.Sizes("pads")),
                      c.Describe(0));
    }
    if (mode != "constant" && pad.kept != pad.result_size) {
      c.RequireAtMost(Min(pad.result_size, 1), pad.kept, "%s has no elements to repeat on axis %d",
                      c.Describe(0), axis);
    }
    shape.push_back(pad.result_size);
  }
  return {c.In(0).dtype, shape};
}

Expr PadElement(const Call& c, Index i) {
  const std::string& mode = c.String("mode");
  Expr inside = loop::Bool(true);
  for (int axis = 0; axis < std::ssize(i); ++axis) {
    const PadAxis pad = PadAxisOf(c, axis);
    Expr at = i[axis] - pad.result_begin;
    if (pad.kept == pad.result_size) {
      // Nothing is added on this axis.
    } else if (mode == "constant") {
      inside = inside & (at >= 0) & (at < pad.kept);
    } else if (mode == "edge" || pad.kept == 1) {
      at = Clamp(at, 0, pad.kept - 1);
    } else if (mode == "wrap") {
      at = at % pad.kept;
    } else {
      const Size period = Max(2 * pad.kept - 2, 1);
      at = Min(at % period, period - at % period);
    }
    i[axis] = at + pad.source_begin;
  }
  const Expr element = c.In(0)(i);
  const Expr fill = c.Has(1) ? loop::Cast(c.Out().dtype, c.In(1)(Index(c.In(1).rank(), 0))) : 0;
  return Select(inside, Guard(inside, element), loop::Cast(element.dtype(), fill));
}

OpDef Pad() {
  return Op("pad", "Adds elements around x. A negative width crops, before any padding.")
      .Input("x")
      .OptionalInput("value")
      .RequiredAttr("pads", AttrKind::kSizes)
      .Attr("mode", "constant")
      .Pattern(Fusion::kInjective)
      .Type(PadType)
      .Compute(PadElement)
      .Layout([](const Call& c, const Permutation& order) {
        const Shape pads = c.Sizes("pads", 2 * c.In(0).rank(), 0);
        Shape reordered = Permute(pads, order);
        for (const int axis : order) reordered.push_back(pads[order.size() + axis]);
        return Attrs{{"pads", reordered}};
      });
}

TensorType GatheredType(const Call& c, const Shape& shape) {
  CommonType(c, Takes::kIntegers, /*first=*/1);
  c.RequireAtMost(Min(Product(shape), 1), c.In(0).shape[c.Axis("axis")],
                  "%s has nothing to gather on axis %d", c.Describe(0), c.Axis("axis"));
  return {c.In(0).dtype, shape};
}

// A position on the gathered axis from a value of the indices, which may count from the end.
Expr GatheredPosition(const Call& c, const Expr& value) {
  const Size& extent = c.In(0).shape[c.Axis("axis")];
  const Expr wide = loop::Cast(DType::kInt64, value);
  return CheckedIndex(IsSigned(value.dtype()) ? Select(wide < 0, wide + extent, wide) : wide,
                      extent,
                      absl::StrFormat("an index is out of range for axis %d of %s", c.Axis("axis"),
                                      ToString(c.node().inputs[0].type())));
}

OpDef Gather() {
  return Op("gather", "Takes slices along one axis, which the axes of the indices replace.")
      .Input("x")
      .Input("indices")
      .Attr("axis", 0)
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        Shape shape = c.In(0).shape;
        const auto place = shape.erase(shape.begin() + c.Axis("axis"));
        shape.insert(place, c.In(1).shape.begin(), c.In(1).shape.end());
        return GatheredType(c, shape);
      })
      .Compute([](const Call& c, Index i) {
        const auto first = i.begin() + c.Axis("axis");
        const auto last = first + c.In(1).rank();
        const Expr position = GatheredPosition(c, c.In(1)({first, last}));
        i.insert(i.erase(first, last), position);
        return c.In(0)(i);
      });
}

OpDef GatherElements() {
  return Op("gather_elements", "Takes, for each index, the element at that place on one axis.")
      .Input("x")
      .Input("indices")
      .Attr("axis", 0)
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        const std::string problem = c.Describe(1) + " does not fit within " + c.Describe(0);
        if (c.In(0).rank() != c.In(1).rank()) Fail("%s", problem);
        for (int axis = 0; axis < c.In(0).rank(); ++axis) {
          if (axis == c.Axis("axis")) continue;
          c.RequireAtMost(c.In(1).shape[axis], c.In(0).shape[axis], "%s", problem);
        }
        return GatheredType(c, c.In(1).shape);
      })
      .Compute([](const Call& c, Index i) {
        i[c.Axis("axis")] = GatheredPosition(c, c.In(1)(i));
        return c.In(0)(i);
      });
}

}  // namespace

std::vector<OpDef> MovementOps() {
  return {ReshapeOp(), TransposeOp(), Slice(), Concat(), Pad(), Gather(), GatherElements()};
}

}  // namespace ferry
