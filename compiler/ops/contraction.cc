// Matrix products and convolutions. Models use matmul and conv; a pass turns those into the packed
// forms, whose operands lie as the fast kernels read them.

#include "compiler/ops/contraction.h"

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/panels.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"
#include "compiler/ops/transposed_conv.h"

namespace ferry {
namespace {

using loop::Opcode;

// Of the product of "a" [..., M, K] by "b", whose last `inner` axes are its matrix.
Shape ProductShape(const Call& c, int inner, const Size& rows_of_b, const Size& columns) {
  const Shape& a = c.In(0).shape;
  const Shape& b = c.In(1).shape;
  c.RequireEqual(rows_of_b, b.end()[-2], "the columns of %s do not match the rows of %s",
                 c.Describe(0), c.Describe(1));
  return Join(BroadcastShapes(c, DropLast(a, 2), DropLast(b, inner)), {a.end()[-2], columns});
}

Values MatmulGradient(const Call& c, Value dy) {
  const auto product = [](Value a, Value b) { return Apply("matmul", {a, b}); };
  const auto flipped = [](Value v) { return SwapAxes(v, v.rank() - 2, v.rank() - 1); };
  // With one matrix for the whole batch, the product also sums over the batch.
  const auto rows = [&](Value v) {
    return c.In(1).rank() > 2 ? v : Reshape(v, {Product(DropLast(v.shape(), 1)), v.shape().back()});
  };
  return {product(dy, flipped(c.Arg(1))), product(flipped(rows(c.Arg(0))), rows(dy))};
}

OpDef Matmul() {
  return Op("matmul", "The product of [..., M, K] by [..., K, N]; the batch axes broadcast.")
      .Input("a")
      .Input("b")
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        c.RequireLeastRank(0, 2);
        c.RequireLeastRank(1, 2);
        const Shape shape = ProductShape(c, 2, c.In(0).shape.back(), c.In(1).shape.back());
        return TensorType{CommonType(c, Takes::kNumbers), shape};
      })
      .Compute([](const Call& c, const Index& i) {
        return Reduce(Opcode::kAdd, c.In(0).shape.back(), [&](const Expr& k) {
          const Expr a = c.In(0).Broadcast(Join(DropLast(i, 1), {k}));
          return a * c.In(1).Broadcast(Join(DropLast(i, 2), {k, i.back()}));
        });
      })
      .Gradient(MatmulGradient);
}

OpDef PackPanels() {
  return Op("pack_panels", "[..., K, N] as [..., N/width, K, width], filled out with zeros.")
      .Input("x")
      .RequiredAttr("width", AttrKind::kSize)
      .Internal()
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        c.RequireLeastRank(0, 2);
        const Shape& x = c.In(0).shape;
        const int64_t width = c.Int("width");
        if (width < 1) Fail("\"width\" must be above 0");
        return TensorType{c.In(0).dtype,
                          Join(DropLast(x, 2), {CeilDiv(x.back(), width), x.end()[-2], width})};
      })
      .Compute([](const Call& c, const Index& i) {
        const Expr column = i.end()[-3] * c.Int("width") + i.back();
        // Read first at a column that is known to exist, so that any reshape's divisions cancel.
        const Expr inside = loop::IndexVariable("column", c.In(0).shape.back());
        const Expr element = c.In(0)(Join(DropLast(i, 3), {i.end()[-2], inside}));
        return IfThenElse(column < c.In(0).shape.back(), Substitute(element, {{inside, column}}),
                          0);
      });
}

void RequirePanels(const Call& c, const Size& columns) {
  c.RequireLeastRank(1, 3);
  const Shape& panels = c.In(1).shape;
  if (panels.back().constant() < 1 || columns.constant().value_or(0) < 0) {
    Fail("%s does not hold panels", c.Describe(1));
  }
  c.RequireEqual(panels.end()[-3], CeilDiv(columns, panels.back()),
                 "%s does not hold the panels of %s columns", c.Describe(1), ToString(columns));
}

// Of a packed contraction, for `depth` elements in each run of its left operand.
Size PanelRows(const Call& c, const Size& depth) {
  const PanelFormat format = PanelFormat::Of(c);
  c.RequireEqual(depth % format.group(), 0, "%s does not fill whole words", c.Describe(0));
  return format.RowsFor(depth);
}

// `left` times the packed second input, at element `k` of the depth.
Expr PanelTerm(const Call& c, const Expr& left, const Index& batch, const Expr& k,
               const Expr& column) {
  const Size& width = c.In(1).shape.back();
  return PanelFormat::Of(c).Term(left, k, [&](const Expr& row) {
    return c.In(1).Broadcast(Join(batch, {column / width, row, column % width}));
  });
}

OpDef PackWords() {
  return Op("pack_words", "Bytes or halves [..., K, N] as int32, with a word for each few of K.")
      .Input("x")
      .Internal()
      .Flat()
      .Pattern(Fusion::kInjective)
      .Type([](const Call& c) {
        c.RequireLeastRank(0, 2);
        const int bytes = ByteWidth(TypeOfInput(c, 0, Takes::kIntegers));
        if (bytes > 2) Fail("%s must hold 8 or 16 bits", c.Describe(0));
        Shape shape = c.In(0).shape;
        shape.end()[-2] = CeilDiv(shape.end()[-2], 4 / bytes);
        return TensorType{DType::kInt32, shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const int bits = 8 * ByteWidth(c.In(0).dtype);
        Expr word = loop::IntConstant(DType::kInt32, 0);
        for (int place = 0; place < 32 / bits; ++place) {
          const Expr k = i.end()[-2] * (32 / bits) + place;
          const Expr part = c.In(0)(Join(DropLast(i, 2), {k, i.back()}));
          const Expr wide = Cast(DType::kInt32, IfThenElse(k < c.In(0).shape.end()[-2], part, 0));
          word = word | (wide & ((1 << bits) - 1)) << place * bits;
        }
        return word;
      });
}

OpDef PackedMatmul() {
  return Op("packed_matmul", "matmul, with b from pack_panels.")
      .Input("a")
      .Input("b")
      .RequiredAttr("columns", AttrKind::kSize)
      .Attr("config", "")
      .Attr("format", "")
      .Internal()
      .Pattern(Fusion::kFusableOutput)
      .Type([](const Call& c) {
        c.RequireLeastRank(0, 2);
        RequirePanels(c, c.SizeOf("columns"));
        const Shape shape =
            ProductShape(c, 3, PanelRows(c, c.In(0).shape.back()), c.SizeOf("columns"));
        return TensorType{PanelFormat::Of(c).SumType(c), shape};
      })
      .Compute([](const Call& c, const Index& i) {
        return Reduce(Opcode::kAdd, c.In(0).shape.back(), [&](const Expr& k) {
          const Expr a = c.In(0).Broadcast(Join(DropLast(i, 1), {k}));
          return PanelTerm(c, a, DropLast(i, 2), k, i.back());
        });
      });
}

TensorType ConvType(const Call& c) {
  c.RequireLeastRank(0, 3);
  const Shape& x = c.In(0).shape;
  const Shape& w = c.In(1).shape;
  if (x.size() != w.size()) Fail("%s and %s differ in rank", c.Describe(0), c.Describe(1));
  RequireChannels(c, x[1], /*weight=*/1, w, c.IntFrom("groups", 1));
  Shape shape = ShapeAfter(c, ConvWindow(c));
  shape[1] = w[0];
  return {CommonType(c, Takes::kNumbers), shape};
}

// A convolution of x by dy, in which the batch and the channels of a group have changed places, and
// so have the strides and the dilation.
Value WeightGradient(const Call& c, Value dy) {
  const Shape& w = c.In(1).shape;
  const Shape& x = c.In(0).shape;
  const Size& groups = c.SizeOf("groups");
  const Value grouped = SwapAxes(Reshape(c.Arg(0), Replace(x, 1, {groups, w[1]})), 0, 2);
  const Value images = Reshape(grouped, Join({w[1], groups * x[0]}, DropFirst(x, 2)));
  Attrs attrs = c.node().attrs;
  std::swap(attrs["strides"], attrs["dilation"]);
  return Apply("slice", {SwapAxes(Apply("conv", {images, SwapAxes(dy, 0, 1)}, attrs), 0, 1)},
               {{"shape", w}});
}

OpDef Conv() {
  return WindowOp("conv", "Convolves [N, C, spatial...] with [O, C/groups, taps...].")
      .Input("x")
      .Input("w")
      .Attr("groups", 1)
      .Pattern(Fusion::kReduction)
      .Type(ConvType)
      .Compute([](const Call& c, const Index& i) {
        const Operand w = c.In(1);
        const Expr group = i[1] / (w.shape[0] / c.Int("groups"));
        return ReduceWindow(Opcode::kAdd, ConvWindow(c), i, [&](Index source, const Index& taps) {
          return Reduce(Opcode::kAdd, w.shape[1], [&](const Expr& channel) {
            source[1] = group * w.shape[1] + channel;
            const Expr x = c.In(0)(source);
            return x * w(Join({i[1], channel}, taps));
          });
        });
      })
      .Gradient([](const Call& c, Value dy) {
        return Values{TransposedConv(dy, c.Arg(1), ConvWindow(c), c.Int("groups")),
                      WeightGradient(c, dy)};
      });
}

TensorType PackedConvType(const Call& c) {
  c.RequireLeastRank(0, 3);
  RequirePanels(c, c.SizeOf("columns"));
  const Shape& w = c.In(1).shape;
  const Size taps = Product(c.Sizes("taps", c.In(0).rank() - 2, 1));
  if (w.size() != 4) Fail("%s needs 4 axes", c.Describe(1));
  if (!c.Sizes("padding").empty()) Fail("packed_conv takes no padding; pad its input");
  c.RequireEqual(PanelRows(c, c.In(0).shape.back() / w[0]) * taps, w[2], "%s does not suit %s",
                 c.Describe(1), c.Describe(0));
  // A window of one pixel fits even where there are none, as in an empty batch of Winograd's tiles.
  Window window = PackedConvWindow(c);
  std::erase_if(window, [](const WindowAxis& axis) { return axis.taps == 1 && axis.stride == 1; });
  Shape shape = ShapeAfter(c, window);
  shape.back() = w[0] * c.SizeOf("columns");
  if (PanelFormat::Of(c).kind == PanelFormat::Kind::kCodes) Fail("only a matmul takes codes");
  return {PanelFormat::Of(c).SumType(c), shape};
}

OpDef PackedConv() {
  return WindowOp("packed_conv",
                  "Convolves [N, spatial..., C], with no padding. w is pack_panels of [groups, "
                  "taps * C/groups, columns].")
      .Input("x")
      .Input("w")
      .RequiredAttr("taps", AttrKind::kSizes)
      .RequiredAttr("columns", AttrKind::kSize)
      .Attr("config", "")
      .Attr("format", "")
      .Internal()
      .Pattern(Fusion::kFusableOutput)
      .Type(PackedConvType)
      .Compute([](const Call& c, const Index& i) {
        const Size channels = c.In(0).shape.back() / c.In(1).shape[0];
        const Shape shape = Join(c.Sizes("taps", c.In(0).rank() - 2, 1), {channels});
        const Expr group = i.back() / c.SizeOf("columns");
        const auto over_channels = [&](Index source, const Index& taps) {
          return Reduce(Opcode::kAdd, channels, [&](const Expr& channel) {
            source.back() = group * channels + channel;
            return PanelTerm(c, c.In(0)(source), {group}, Flatten(Join(taps, {channel}), shape),
                             i.back() % c.SizeOf("columns"));
          });
        };
        return ReduceWindow(Opcode::kAdd, PackedConvWindow(c), i, over_channels);
      });
}

OpDef DepthwiseConv() {
  return WindowOp("depthwise_conv", "Convolves each channel of [N, spatial..., C] by [taps..., C].")
      .Input("x")
      .Input("w")
      .Attr("config", "")
      .Internal()
      .Pattern(Fusion::kFusableOutput)
      .Type([](const Call& c) {
        c.RequireLeastRank(0, 3);
        const std::string problem = c.Describe(1) + " does not suit " + c.Describe(0);
        if (c.In(1).rank() != c.In(0).rank() - 1) Fail("%s", problem);
        c.RequireEqual(c.In(0).shape.back(), c.In(1).shape.back(), "%s", problem);
        return TensorType{CommonType(c, Takes::kNumbers), ShapeAfter(c, DepthwiseWindow(c))};
      })
      .Compute([](const Call& c, const Index& i) {
        const auto product = [&](const Index& source, const Index& taps) {
          const Expr x = c.In(0)(source);
          return x * c.In(1)(Join(taps, {i.back()}));
        };
        return ReduceWindow(Opcode::kAdd, DepthwiseWindow(c), i, product);
      });
}

OpDef MultiplyAdds() {
  return Op("multiply_adds", "x/2 + 1, `steps` times over: what a device's ceiling is measured by.")
      .Input("x")
      .RequiredAttr("steps", AttrKind::kSize)
      .Internal()
      .InPlace(0)
      .Type([](const Call& c) {
        c.RequireRank(0, 1);
        c.IntFrom("steps", 1, 512);
        if (c.In(0).dtype != DType::kFloat32) Fail("%s must be float32", c.Describe(0));
        return c.Arg(0).type();
      })
      .Compute([](const Call& c, const Index& i) {
        Expr x = c.In(0)(i);
        for (int64_t step = 0; step < c.Int("steps"); ++step)
          x = MulAdd(x, loop::Constant(x.dtype(), 0.5), 1);
        return x;
      });
}

}  // namespace

void RequireChannels(const Call& c, const Size& channels, int weight, const Shape& w,
                     int64_t groups) {
  c.RequireEqual(
      w[1] * groups, channels,
      "the weight has %s input channels, but %s has %s and groups is %d; the weight is %s",
      ToString(w[1]), c.Describe(0), ToString(channels), groups, c.Describe(weight));
  c.RequireEqual(w[0] % groups, 0,
                 "the weight's %s output channels do not divide into %d groups; it is %s",
                 ToString(w[0]), groups, c.Describe(weight));
}

bool ReadsRightOnce(const Node& matmul) {
  return Product(matmul.inputs[1].shape()) ==
         Product(matmul.types[0].shape) * matmul.inputs[0].shape().back();
}

Window ConvWindow(const Call& c) {
  const Shape& w = c.In(1).shape;
  return WindowOf(c, AxisRange(2, c.In(0).rank()), {w.begin() + 2, w.end()});
}

Window PackedConvWindow(const Call& c) {
  const int count = c.In(0).rank() - 2;
  return WindowOf(c, AxisRange(1, 1 + count), c.Sizes("taps", count, 1));
}

Window DepthwiseWindow(const Call& c) {
  return WindowOf(c, AxisRange(1, c.In(0).rank() - 1), DropLast(c.In(1).shape, 1));
}

std::vector<OpDef> ContractionOps() {
  return {Matmul(),       Conv(),       PackPanels(),    PackWords(),
          PackedMatmul(), PackedConv(), DepthwiseConv(), MultiplyAdds()};
}

}  // namespace ferry
