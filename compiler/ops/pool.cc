// Pools over 1, 2 or 3 spatial axes, in any order of axes.

#include <algorithm>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"
#include "compiler/ops/window.h"

namespace ferry {
namespace {

using loop::Opcode;

// "NCW", "NCHW" or "NCDHW".
std::string ChannelsFirst(const Call& c) {
  const int spatial = c.In(0).rank() - 2;
  if (spatial < 1 || spatial > 3) {
    Fail("%s must have a batch, channels, and 1 to 3 spatial axes", c.Describe(0));
  }
  return "NC" + std::string("DHW").substr(3 - spatial);
}

std::string LayoutOf(const Call& c) {
  const std::string letters = ChannelsFirst(c);
  const std::string& layout = c.String("layout");
  if (!layout.empty() && !std::ranges::is_permutation(layout, letters)) {
    Fail("the layout \"%s\" must be an order of the letters %s", layout, letters);
  }
  return layout.empty() ? letters : layout;
}

Window PoolWindow(const Call& c) {
  std::vector<int> axes;
  for (const char letter : ChannelsFirst(c).substr(2)) {
    axes.push_back(static_cast<int>(LayoutOf(c).find(letter)));
  }
  return WindowOf(c, axes, c.Sizes("pool_size", c.In(0).rank() - 2, 0), c.Int("ceil_mode") != 0);
}

Op Pool(std::string name, std::string description, Takes takes,
        std::optional<DType> result = std::nullopt) {
  return WindowOp(std::move(name), std::move(description))
      .Input("x")
      .RequiredAttr("pool_size", AttrKind::kSizes)
      .Attr("ceil_mode", 0)
      .Attr("layout", "")
      .Pattern(Fusion::kReduction)
      .Type([=](const Call& c) {
        return TensorType{result.value_or(CommonType(c, takes)), ShapeAfter(c, PoolWindow(c))};
      });
}

Attrs FollowLayout(const Call& c, const Permutation& order) {
  return {{"layout", Permute(LayoutOf(c), order)}};
}

Expr Pooled(Opcode combine, const Call& c, const Index& i) {
  return ReduceWindow(combine, PoolWindow(c), i,
                      [&](const Index& source, const Index&) { return c.In(0)(source); });
}

OpDef MaxPool() {
  return Pool("max_pool", "The largest in each window.", Takes::kNumbers)
      .Compute([](const Call& c, const Index& i) { return Pooled(Opcode::kMax, c, i); })
      .Layout(FollowLayout);
}

OpDef MaxPoolIndices() {
  return Pool("max_pool_indices", "The row-major offset in x of each window's first largest.",
              Takes::kNumbers, DType::kInt64)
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

OpDef AvgPool() {
  return Pool("avg_pool", "The mean of each window.", Takes::kFloats)
      .Attr("count_include_pad", 0)
      .Compute([](const Call& c, const Index& i) {
        const bool with_padding = c.Int("count_include_pad") != 0;
        Expr count = 1;
        for (const WindowAxis& w : PoolWindow(c)) {
          const Size begin = with_padding ? -w.pad_before : 0;
          const Size end = with_padding ? w.input + w.pad_after : w.input;
          count = count * (w.FirstTapFrom(i[w.axis], end) - w.FirstTapFrom(i[w.axis], begin));
        }
        const Expr sum = Pooled(Opcode::kAdd, c, i);
        return sum / Cast(sum.dtype(), count);
      })
      .Layout(FollowLayout);
}

}  // namespace

std::vector<OpDef> PoolOps() { return {MaxPool(), MaxPoolIndices(), AvgPool()}; }

}  // namespace ferry
