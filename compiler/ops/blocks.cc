// Operators that regroup axes.

#include "compiler/graph/builder.h"
#include "compiler/ops/layout.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

OpDef BatchFlatten() {
  return Op("batch_flatten", "x as [N, rest].")
      .Input("x")
      .Pattern(Fusion::kInjective)
      .Expand([](const Call& c) {
        c.RequireLeastRank(0, 1);
        const Shape& shape = c.In(0).shape;
        return Reshape(c.Arg(0), {shape[0], Product(DropFirst(shape, 1))});
      });
}

OpDef LayoutTransform() {
  return Op("layout_transform", "x, which is in one layout, in another with the same capitals.")
      .Input("x")
      .RequiredAttr("src_layout", AttrKind::kString)
      .RequiredAttr("dst_layout", AttrKind::kString)
      .Pattern(Fusion::kInjective)
      .Expand([](const Call& c) {
        const Layout from = LayoutOf(c, "src_layout");
        const std::string letters = from.Letters();
        const Value x = FromLayout(c, 0, from, letters);
        return ToLayout(c, x, letters, LayoutOf(c, "dst_layout", letters));
      });
}

// The blocks of a move between space and batch, and the widths that it pads or crops.
struct Blocks {
  Blocks(const Call& c, std::string_view widths_attr)
      : count(static_cast<int>(c.Sizes("block_shape").size())),
        sizes(PositiveNumbers(c, "block_shape", count)),
        widths(c.Sizes(widths_attr, 2 * count, 0)) {
    c.RequireLeastRank(0, count + 1);
    RequireNoNegativeSize(c, widths_attr);
  }

  // The widths as a pad takes them for all `rank` axes.
  Shape Pads(int rank, int sign) const {
    Shape pads(2 * static_cast<size_t>(rank), 0);
    for (int k = 0; k < count; ++k) {
      pads[1 + k] = widths[k] * sign;
      pads[rank + 1 + k] = widths[count + k] * sign;
    }
    return pads;
  }

  // Takes [N, outer, block, outer, block..., rest...] to [block..., N, outer..., rest...].
  Permutation Order(int rank) const {
    Permutation order;
    for (int k = 0; k < count; ++k) order.push_back(2 + (2 * k));
    order.push_back(0);
    for (int k = 0; k < count; ++k) order.push_back(1 + (2 * k));
    return Join(order, AxisRange(1 + (2 * count), rank + count));
  }

  int count;
  Shape sizes, widths;
};

Value SpaceToBatch(const Call& c) {
  const Blocks blocks(c, "padding");
  const int rank = c.In(0).rank();
  const Value padded = Apply("pad", {c.Arg(0), ScalarLike(c.Arg(0), c.Float("value"))},
                             {{"pads", blocks.Pads(rank, 1)}});
  Shape split = padded.shape();
  Shape result = split;
  for (int k = blocks.count - 1; k >= 0; --k) {
    const Size& block = blocks.sizes[k];
    c.RequireEqual(result[1 + k] % block, 0,
                   "\"block_shape\" %s does not divide %s, which is padded to %s",
                   ToString(blocks.sizes), c.Describe(0), ToString(padded.shape()));
    result[0] = result[0] * block;
    result[1 + k] = result[1 + k] / block;
    split = Replace(split, 1 + k, {result[1 + k], block});
  }
  return Reshape(Transpose(Reshape(padded, split), blocks.Order(rank)), result);
}

Value BatchToSpace(const Call& c) {
  const Blocks blocks(c, "crops");
  const int rank = c.In(0).rank();
  Shape result = c.In(0).shape;
  c.RequireEqual(result[0] % Product(blocks.sizes), 0,
                 "\"block_shape\" %s does not divide the batch of %s", ToString(blocks.sizes),
                 c.Describe(0));
  result[0] = result[0] / Product(blocks.sizes);
  const Value split = Reshape(c.Arg(0), Join(blocks.sizes, result));
  for (int k = 0; k < blocks.count; ++k) {
    result[1 + k] = result[1 + k] * blocks.sizes[k];
    c.RequireAtMost(blocks.widths[k] + blocks.widths[blocks.count + k], result[1 + k],
                    "\"crops\" %s takes more than the blocks of %s have", ToString(blocks.widths),
                    c.Describe(0));
  }
  return Apply("pad", {Reshape(Transpose(split, Inverse(blocks.Order(rank))), result)},
               {{"pads", blocks.Pads(rank, -1)}});
}

}  // namespace

std::vector<OpDef> BlockOps() {
  return {
      BatchFlatten(),
      LayoutTransform(),
      Op("space_to_batch_nd",
         "Pads the axes after the batch, and moves blocks of them into the batch, as TensorFlow "
         "does.")
          .Input("x")
          .RequiredAttr("block_shape", AttrKind::kSizes)
          .Attr("padding", Shape())
          .Attr("value", 0.0)
          .Pattern(Fusion::kInjective)
          .Expand(SpaceToBatch),
      Op("batch_to_space_nd", "Undoes space_to_batch_nd, and crops.")
          .Input("x")
          .RequiredAttr("block_shape", AttrKind::kSizes)
          .Attr("crops", Shape())
          .Pattern(Fusion::kInjective)
          .Expand(BatchToSpace),
  };
}

}  // namespace ferry
