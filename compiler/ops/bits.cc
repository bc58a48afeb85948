// Arithmetic on values of a few bits, packed into words and summed by counting set bits.

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/loop/formulas.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Opcode;

constexpr int kWordBits = 32;
// More would overflow the weight of a pair of planes.
constexpr int kMostSerialBits = 16;

Size WordsOn(const Call& c, int axis, int word_bits) {
  const Size& size = c.In(0).shape[axis];
  c.RequireEqual(size % word_bits, 0, "axis %d of %s does not fill whole words of %d bits", axis,
                 c.Describe(0), word_bits);
  return size / word_bits;
}

// The word at `i`, whose bits are those of consecutive elements on an axis, the first the highest.
Expr PackedWord(DType word, const Index& i, int axis,
                const std::function<Expr(const Index&)>& bit) {
  const int width = 8 * ByteWidth(word);
  return Reduce(Opcode::kAdd, width, [&](const Expr& k) {
    return Cast(word, bit(Replace(i, axis, {i[axis] * width + k}))) << Cast(word, width - 1 - k);
  });
}

int BitAxis(const Call& c) {
  const int rank = c.In(0).rank() + 1;
  return static_cast<int>(FloorMod(c.IntFrom("bit_axis", -rank, rank - 1), rank));
}

OpDef Bitpack() {
  return Op("bitpack",
            "Splits the low `bits` of x into planes, the lowest first, on a new axis `bit_axis` of "
            "the result. It packs `pack_axis` of x into words, with the first element in the "
            "highest bit.")
      .Input("x")
      .RequiredAttr("bits", AttrKind::kSize)
      .RequiredAttr("pack_axis", AttrKind::kSize)
      .RequiredAttr("bit_axis", AttrKind::kSize)
      .Attr("pack_type", DType::kUInt32)
      .Pattern(Fusion::kReduction)
      .Flat()
      .Type([](const Call& c) {
        CommonType(c, Takes::kIntegers);
        const DType word = c.Type("pack_type");
        if (!IsUnsigned(word))
          Fail("\"pack_type\" is %s, but must be an unsigned type", Name(word));
        const int axis = c.Axis("pack_axis");
        Shape shape = Replace(c.In(0).shape, axis, {WordsOn(c, axis, 8 * ByteWidth(word))});
        shape.insert(shape.begin() + BitAxis(c), c.IntFrom("bits", 1, 64));
        return TensorType{word, shape};
      })
      .Compute([](const Call& c, const Index& i) {
        const Expr plane = Cast(c.In(0).dtype, i[BitAxis(c)]);
        return PackedWord(c.Out().dtype, Replace(i, BitAxis(c), {}), c.Axis("pack_axis"),
                          [&](const Index& j) { return (c.In(0)(j) >> plane) & 1; });
      });
}

OpDef BinarizePack() {
  return Op("binarize_pack",
            "x >= 0 as bits along an axis, 32 to a uint32, with the first element in the highest "
            "bit.")
      .Input("x")
      .Attr("axis", -1)
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        CommonType(c, Takes::kNumbers);
        const int axis = c.Axis("axis");
        return TensorType{DType::kUInt32,
                          Replace(c.In(0).shape, axis, {WordsOn(c, axis, kWordBits)})};
      })
      .Compute([](const Call& c, const Index& i) {
        return PackedWord(DType::kUInt32, i, c.Axis("axis"),
                          [&](const Index& j) { return c.In(0)(j) >= 0; });
      })
      .Layout(FollowAxis);
}

void RequireWords(const Call& c) {
  for (const int input : {0, 1}) {
    if (c.In(input).dtype != DType::kUInt32)
      Fail("%s must be uint32, as packed bits are", c.Describe(input));
  }
}

void RequireRowsAlike(const Call& c) {
  c.RequireEqual(c.In(0).shape.back(), c.In(1).shape.back(), "%s and %s differ in their last axes",
                 c.Describe(0), c.Describe(1));
}

OpDef BinaryDense() {
  return Op("binary_dense",
            "K - 2 * popcount(x xor w) as float32, for x [M, K/32] and w [N, K/32] from "
            "binarize_pack: the dense product of their signs.")
      .Input("x")
      .Input("w")
      .Pattern(Fusion::kReduction)
      .Type([](const Call& c) {
        c.RequireRank(0, 2);
        c.RequireRank(1, 2);
        RequireWords(c);
        RequireRowsAlike(c);
        return TensorType{DType::kFloat32, {c.In(0).shape[0], c.In(1).shape[0]}};
      })
      .Compute([](const Call& c, const Index& i) {
        return Cast(DType::kFloat32, Reduce(Opcode::kAdd, c.In(0).shape[1], [&](const Expr& k) {
                      const Expr x = c.In(0)({i[0], k});
                      return kWordBits - 2 * Cast(DType::kInt32, Popcount(x ^ c.In(1)({i[1], k})));
                    }));
      });
}

Window PlanesWindow(const Call& c) {
  return WindowOf(c, AxisRange(1, c.In(0).rank() - 2), DropLast(DropFirst(c.In(1).shape, 1), 2));
}

// The products of all pairs of planes of one pixel and one tap.
Expr PlaneProducts(const Call& c, const Index& pixel, const Index& tap) {
  const Operand x = c.In(0);
  const Operand w = c.In(1);
  const DType sum = c.Out().dtype;
  const Shape planes = {x.shape.end()[-2], w.shape.end()[-2]};
  return Reduce(Opcode::kAdd, Product(planes), [&](const Expr& pair) {
    const Index plane = Unflatten(pair, planes);
    const Expr count = Reduce(Opcode::kAdd, x.shape.back(), [&](const Expr& k) {
      const Expr data = x(Join(pixel, {plane[0], k}));
      const Expr both = Cast(DType::kInt32, Popcount(data & w(Join(tap, {plane[1], k}))));
      return c.Flag("unipolar") ? 2 * both - Cast(DType::kInt32, Popcount(data)) : both;
    });
    return Cast(sum, count) << Cast(sum, plane[0] + plane[1]);
  });
}

OpDef PopcountConv() {
  return WindowOp("popcount_conv",
                  "Convolves bit planes [N, spatial..., planes, words] with [O, taps..., planes, "
                  "words], as [N, spatial..., O]. There may be no spatial axes.")
      .Input("x")
      .Input("w")
      .Attr("unipolar", 0)
      .Attr("dtype", DType::kInt32)
      .Internal()
      .Pattern(Fusion::kReduction)
      .Flat()
      .Type([](const Call& c) {
        c.RequireLeastRank(0, 3);
        c.RequireRank(1, c.In(0).rank());
        RequireWords(c);
        RequireRowsAlike(c);
        c.Choice("dtype", {"int32", "int64"});
        return TensorType{c.Type("dtype"),
                          Join(DropLast(ShapeAfter(c, PlanesWindow(c)), 2), {c.In(1).shape[0]})};
      })
      .Compute([](const Call& c, const Index& i) {
        return ReduceWindow(Opcode::kAdd, PlanesWindow(c), i,
                            [&](const Index& source, const Index& taps) {
                              return PlaneProducts(c, DropLast(source, 1), Join({i.back()}, taps));
                            });
      });
}

// Packs `x` and `w`, whose last axes are summed over, and convolves them.
Value SerialProduct(const Call& c, Value x, Value w, Attrs attrs) {
  TypeOfInput(c, 0, Takes::kIntegers);
  TypeOfInput(c, 1, Takes::kIntegers);
  const auto planes = [&](Value v, std::string_view bits) {
    const int last = v.rank() - 1;
    const Size& depth = x.shape().back();
    return Apply(
        "bitpack", {PadAxis(v, last, 0, CeilDiv(depth, kWordBits) * kWordBits - depth)},
        {{"bits", c.IntFrom(bits, 1, kMostSerialBits)}, {"pack_axis", last}, {"bit_axis", last}});
  };
  const DType result = c.Type("out_dtype");
  if (result == DType::kBool) Fail("\"out_dtype\" must be a type of numbers");
  attrs["unipolar"] = c.Flag("unipolar");
  attrs["dtype"] = ByteWidth(result) == 8 ? DType::kInt64 : DType::kInt32;
  return Cast(Apply("popcount_conv", {planes(x, "data_bits"), planes(w, "weight_bits")}, attrs),
              result);
}

Op Bitserial(Op op) {
  return op.Input("x")
      .Input("w")
      .RequiredAttr("data_bits", AttrKind::kSize)
      .RequiredAttr("weight_bits", AttrKind::kSize)
      .Attr("unipolar", 0)
      .Attr("out_dtype", DType::kInt32)
      .Pattern(Fusion::kReduction)
      .Flat();
}

OpDef BitserialDense() {
  return Bitserial(
             Op("bitserial_dense",
                "dense of the low `data_bits` of x [M, K] and the low `weight_bits` of w [N, K], "
                "by popcounts. With `unipolar`, each bit of a weight counts -1 or +1, not 0 or 1."))
      .Expand([](const Call& c) {
        c.RequireRank(0, 2);
        c.RequireRank(1, 2);
        RequireRowsAlike(c);
        return SerialProduct(c, c.Arg(0), c.Arg(1), {});
      });
}

OpDef BitserialConv() {
  return Bitserial(WindowOp("bitserial_conv2d", "conv2d, with the arithmetic of bitserial_dense."))
      .Attr("layout", "NCHW")
      .Attr("kernel_layout", "OIHW")
      .AttrsFirst({"data_bits", "weight_bits", "unipolar", "strides", "padding", "layout",
                   "kernel_layout", "out_dtype"})
      .Expand([](const Call& c) {
        const Layout layout = DataLayout(c, 2, 2);
        const Value x = FromLayout(c, 0, layout, "NHWC");
        const Value w = FromLayout(c, 1, LayoutOf(c, "kernel_layout", "OIHW"), "OHWI");
        RequireChannels(c, x.shape()[3], /*weight=*/1, {w.shape()[0], w.shape()[3]}, /*groups=*/1);
        return ToLayout(c, SerialProduct(c, x, w, AttrsOf(c, {"strides", "padding", "dilation"})),
                        "NHWC", layout);
      });
}

}  // namespace

std::vector<OpDef> BitOps() {
  return {Bitpack(),      BinarizePack(),   BinaryDense(),
          PopcountConv(), BitserialDense(), BitserialConv()};
}

}  // namespace ferry
