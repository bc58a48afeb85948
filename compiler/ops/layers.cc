// Dense layers and 2-D convolutions as frameworks write them: with layouts, and sums that are wider
// than their operands. All come down to matmul and conv.

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"
#include "compiler/ops/transposed_conv.h"

namespace ferry {
namespace {

// The types of a contraction of the first two inputs.
struct Accumulation {
  explicit Accumulation(const Call& c) {
    const DType a = TypeOfInput(c, 0, Takes::kNumbers);
    const DType b = TypeOfInput(c, 1, Takes::kNumbers);
    const bool bytes = ByteWidth(a) == 1 && ByteWidth(b) == 1;
    if (a != b && !bytes)
      Fail("%s and %s differ in type; cast one of them", c.Describe(0), c.Describe(1));
    sum = bytes ? DType::kInt32 : a;
    result = c.String("out_dtype").empty() ? sum : c.Type("out_dtype");
    if (result == DType::kBool) Fail("\"out_dtype\" must be a type of numbers");
    if (IsFloat(result) == IsFloat(sum) && ByteWidth(result) > ByteWidth(sum)) sum = result;
  }

  DType sum, result;
};

// The product of the first input by the second, whose last two axes are [N, K].
Value ProductByRows(const Call& c, const Accumulation& types) {
  const Value x = Cast(c.Arg(0), types.sum);
  const Value w = Cast(c.Arg(1), types.sum);
  c.RequireEqual(x.shape().back(), w.shape().back(), "%s and %s differ in their last axes",
                 c.Describe(0), c.Describe(1));
  return Cast(Apply("matmul", {ExpandRank(x, 2), SwapAxes(w, w.rank() - 2, w.rank() - 1)}),
              types.result);
}

OpDef Dense() {
  return Op("dense",
            "x [..., K] times the transpose of w [N, K], plus a bias [N]. Bytes, signed or not, "
            "are summed in int32, which is then the default of `out_dtype`.")
      .Input("x")
      .Input("w")
      .OptionalInput("bias")
      .Attr("out_dtype", "")
      .Pattern(Fusion::kFusableOutput)
      .Expand([](const Call& c) {
        c.RequireLeastRank(0, 1);
        c.RequireRank(1, 2);
        const Accumulation types(c);
        const Size& units = c.In(1).shape[0];
        const Value y = Reshape(ProductByRows(c, types), Join(DropLast(c.In(0).shape, 1), {units}));
        if (!c.Has(2)) return y;
        RequireShape(c, 2, {units}, "with a value for each row of " + c.Describe(1));
        if (c.In(2).dtype != types.result && c.In(2).dtype != c.In(1).dtype) {
          Fail("%s must be %s, as the result is", c.Describe(2), Name(types.result));
        }
        return y + Cast(c.Arg(2), types.result);
      });
}

OpDef BatchMatmul() {
  return Op("batch_matmul",
            "x [B, M, K] times the transpose of y [B, N, K]. A batch of 1 broadcasts. Types are as "
            "for dense.")
      .Input("x")
      .Input("y")
      .Attr("out_dtype", "")
      .Pattern(Fusion::kFusableOutput)
      .Expand([](const Call& c) {
        c.RequireRank(0, 3);
        c.RequireRank(1, 3);
        BroadcastShapes(c, {c.In(0).shape[0]}, {c.In(1).shape[0]});
        return ProductByRows(c, Accumulation(c));
      });
}

// `convolve` takes the data as NCHW and the weights in the order of `kernel_letters`.
Op Convolution(std::string name, std::string description, const std::string& kernel_letters,
               Value (*convolve)(const Call&, Value x, Value w)) {
  return WindowOp(std::move(name), std::move(description))
      .Input("x")
      .Input("w")
      .Attr("groups", 1)
      .Attr("layout", "NCHW")
      .Attr("kernel_layout", kernel_letters)
      .Attr("out_layout", "")
      .Attr("out_dtype", "")
      .Pattern(Fusion::kFusableOutput)
      .Expand([=](const Call& c) {
        const Accumulation types(c);
        const Layout layout = DataLayout(c, 2, 2);
        const Value x = FromLayout(c, 0, layout, "NCHW");
        const Value w =
            FromLayout(c, 1, LayoutOf(c, "kernel_layout", kernel_letters), kernel_letters);
        const Value y = Cast(convolve(c, Cast(x, types.sum), Cast(w, types.sum)), types.result);
        return ToLayout(
            c, y, "NCHW",
            c.String("out_layout").empty() ? layout : LayoutOf(c, "out_layout", "NCHW"));
      });
}

Value Convolve(const Call& c, Value x, Value w) {
  RequireChannels(c, x.shape()[1], /*weight=*/1, w.shape(), c.IntFrom("groups", 1));
  return Apply("conv", {x, w}, AttrsOf(c, {"strides", "padding", "dilation", "groups"}));
}

Value ConvolveBack(const Call& c, Value x, Value w) {
  const int64_t groups = c.IntFrom("groups", 1);
  c.RequireEqual(x.shape()[1], w.shape()[0], "%s has %s input channels, but %s has %s",
                 c.Describe(1), ToString(w.shape()[0]), c.Describe(0), ToString(x.shape()[1]));
  c.RequireEqual(w.shape()[0] % groups, 0, "the input channels of %s do not divide into %d groups",
                 c.Describe(1), groups);
  RequireNoNegativeSize(c, "padding");
  RequireNoNegativeSize(c, "output_padding");
  const Shape extra = c.Sizes("output_padding", 2, 0);
  Window window = WindowOf(c, {2, 3}, DropFirst(w.shape(), 2));
  for (WindowAxis& axis : window) {
    c.RequireAtMost(extra[axis.axis - 2] + 1, Max(axis.stride, axis.dilation),
                    "\"output_padding\" is %s, but must be less than the stride or the dilation",
                    ToString(extra));
    axis.input = (x.shape()[axis.axis] - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 +
                 extra[axis.axis - 2] - axis.pad_before - axis.pad_after;
    c.RequireAtMost(1, axis.input, "the padding %s leaves nothing of %s",
                    ToString(c.Sizes("padding")), c.Describe(0));
  }
  return TransposedConv(x, w, window, groups);
}

}  // namespace

std::vector<OpDef> LayerOps() {
  return {
      Dense(),
      BatchMatmul(),
      Convolution("conv2d",
                  "Convolves x with w [O, I/groups, H, W]: plain, grouped, depthwise or dilated. "
                  "Types are as for dense.",
                  "OIHW", Convolve),
      Convolution("conv2d_transpose",
                  "The transposed convolution of x by w [I, O/groups, H, W], as PyTorch's.", "IOHW",
                  ConvolveBack)
          .Attr("output_padding", Shape())
          .AttrsFirst({"strides", "padding", "output_padding", "dilation", "groups", "layout",
                       "out_dtype"}),
  };
}

}  // namespace ferry
