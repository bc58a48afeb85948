// Padding and cropping.

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

// One axis of a pad: what is left after cropping, and where that lies in x and in the result.
struct PaddedAxis {
  Size kept, source_begin, result_begin, result_size;
};

PaddedAxis PaddedAxisOf(const Call& c, int axis) {
  const Operand x = c.In(0);
  const Shape pads = c.Sizes("pads", 2 * x.rank(), 0);
  const Size& before = pads[axis];
  const Size& after = pads[x.rank() + axis];
  return {x.shape[axis] + Min(before, 0) + Min(after, 0), -Min(before, 0), Max(before, 0),
          x.shape[axis] + before + after};
}

TensorType PadType(const Call& c) {
  const std::string& mode = c.Choice("mode", {"constant", "edge", "reflect", "symmetric", "wrap"});
  if (c.Has(1) && Product(c.In(1).shape) != 1) Fail("%s must be one element", c.Describe(1));
  c.Sizes("pads", 2 * c.In(0).rank(), 0);
  Shape shape;
  for (int axis = 0; axis < c.In(0).rank(); ++axis) {
    const PaddedAxis pad = PaddedAxisOf(c, axis);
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
    const PaddedAxis pad = PaddedAxisOf(c, axis);
    Expr at = i[axis] - pad.result_begin;
    if (pad.kept == pad.result_size) {
      // Nothing is added on this axis.
    } else if (mode == "constant") {
      inside = inside & (at >= 0) & (at < pad.kept);
    } else if (mode == "edge" || pad.kept == 1) {
      at = Clamp(at, 0, pad.kept - 1);
    } else if (mode == "wrap") {
      at = at % pad.kept;
    } else if (mode == "symmetric") {
      at = Min(at % (2 * pad.kept), 2 * pad.kept - 1 - at % (2 * pad.kept));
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

Values PadGradient(const Call& c, Value dy) {
  const Value x = c.Arg(0);
  Shape pads = c.Sizes("pads", 2 * x.rank(), 0);
  if (c.String("mode") != "constant") {
    // Padding the positions on an axis tells where each element came from.
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Shape widths = {pads[axis], pads[x.rank() + axis]};
      if (widths == Shape{0, 0}) continue;
      const Value sources = Apply("pad", {Iota(c.graph(), x.shape()[axis])},
                                  {{"pads", widths}, {"mode", c.String("mode")}});
      const Value zeros =
          Zeros(c.graph(), {dy.dtype(), Replace(dy.shape(), axis, {x.shape()[axis]})});
      dy = Apply("scatter", {zeros, sources, dy}, {{"axis", axis}});
    }
    return {dy};
  }
  const Value added = Apply(
      "pad", {Zeros(c.graph(), {DType::kBool, x.shape()}), Number(c.graph(), 1, DType::kBool)},
      {{"pads", pads}});
  for (Size& width : pads) width = -width;
  const Value dx = Apply("pad", {dy}, {{"pads", pads}});
  if (!c.Has(1)) return {dx};
  return {dx, Cast(Reshape(SumTo(OnlyWhere(added, dy), {}), c.In(1).shape), c.In(1).dtype)};
}

OpDef Pad() {
  return Op("pad",
            "Adds elements around x: `value` or zeros, or by the mode `edge`, `reflect`, "
            "`symmetric` or `wrap`. The value is cast to x's type. A negative width crops, before "
            "any padding.")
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
      })
      .Gradient(PadGradient);
}

OpDef MirrorPad() {
  return Op("mirror_pad",
            "Pads with a mirror image. The mode `symmetric` repeats the border element, and "
            "`reflect` does not.")
      .Input("x")
      .RequiredAttr("pads", AttrKind::kSizes)
      .Attr("mode", "symmetric")
      .Pattern(Fusion::kInjective)
      .Expand([](const Call& c) {
        c.Choice("mode", {"symmetric", "reflect"});
        RequireNoNegativeSize(c, "pads");
        return Apply("pad", {c.Arg(0)}, c.node().attrs);
      });
}

}  // namespace

std::vector<OpDef> PadOps() { return {Pad(), MirrorPad()}; }

}  // namespace ferry
