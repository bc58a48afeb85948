#include "compiler/schedule/product.h"

#include <algorithm>

#include "compiler/loop/rewrite.h"
#include "compiler/loop/words.h"
#include "compiler/ops/contraction.h"

namespace ferry {
namespace {

using loop::IndexOver;
using loop::IndexVariable;

// What differs between the kinds of contraction.
struct Operands {
  Expr batch, row, column;
  Index depth;
  Expr left;
  Index panel_batch;
  Expr offset;
};

Operands MatmulOperands(const Call& c, int group, const Expr& member) {
  const Shape& result = c.Out().shape;
  const Shape& panels = c.In(1).shape;
  // Trailing batch axes that share one right operand are just more rows.
  int batch_axes = static_cast<int>(result.size()) - 2;
  for (int own = c.In(1).rank() - 4; batch_axes > 0 && (own < 0 || panels[own] == 1); --own) {
    --batch_axes;
  }
  const Shape batches(result.begin(), result.begin() + batch_axes);
  const Shape rows(result.begin() + batch_axes, result.end() - 1);
  Operands o{IndexVariable("batch", Product(batches)), IndexVariable("row", Product(rows)),
             IndexVariable("column", result.back()), IndexOver({c.In(0).shape.back() / group})};
  Index index = Unflatten(o.batch, batches);
  for (const Expr& i : Unflatten(o.row, rows)) index.push_back(i);
  o.panel_batch = {index.begin(), index.end() - 1};
  index.push_back(o.depth[0] * group + member);
  o.left = c.In(0).Broadcast(index);
  o.offset = (o.batch * Product(rows) + o.row) * result.back() + o.column;
  return o;
}

Operands ConvOperands(const Call& c, int group, const Expr& member) {
  const Shape& result = c.Out().shape;
  const Size& groups = c.In(1).shape[0];
  const Size channels = c.In(0).shape.back() / groups;
  const Shape pixels(result.begin(), result.end() - 1);
  Shape depth = c.Sizes("taps", c.In(0).rank() - 2, 1);
  depth.push_back(channels / group);
  Operands o{IndexVariable("group", groups), IndexVariable("row", Product(pixels)),
             IndexVariable("column", c.SizeOf("columns")), IndexOver(depth)};
  Index source = Unflatten(o.row, pixels);
  for (const WindowAxis& w : PackedConvWindow(c)) {
    source[w.axis] = w.Source(source[w.axis], o.depth[w.axis - 1]);
  }
  source.push_back(o.batch * channels + o.depth.back() * group + member);
  o.left = c.In(0)(source);
  o.panel_batch = {o.batch};
  o.offset = o.row * result.back() + o.batch * c.SizeOf("columns") + o.column;
  return o;
}

std::vector<int64_t> SeamsOf(const Node& contraction, int group) {
  const Node* concat = contraction.inputs[0].From("concat");
  if (concat == nullptr) return {};
  std::vector<int64_t> seams;
  for (int64_t end = 0; const Value& part : concat->inputs)
    seams.push_back(end += part.shape().back().offset() / group);
  seams.pop_back();
  return seams;
}

}  // namespace

bool ReadsInParts(const Node& contraction, const Node& concat) {
  // Each part has an inner loop of its own.
  constexpr size_t kMostParts = 6;
  const bool is_product = contraction.Is("packed_matmul") ||
                          (contraction.Is("packed_conv") && contraction.inputs[1].shape()[0] == 1);
  if (!is_product) return false;
  const PanelFormat format = PanelFormat::Of(Call(contraction));
  const int grain = std::max(kDepthGrain * format.group(), format.codes_per_word());
  const auto is_whole = [&](Value part) {
    return part.shape().back().constant() > 0 && part.shape().back() % grain == 0;
  };
  return contraction.inputs[0] == concat.result() &&
         Call(concat).Axis("axis") == concat.result().rank() - 1 &&
         concat.inputs.size() <= kMostParts && std::ranges::all_of(concat.inputs, is_whole);
}

loop::Bindings MatrixProduct::At(const Expr& batch_value, const Index& depth_values) const {
  loop::Bindings bindings = {{member, 0}, {batch, batch_value}};
  for (size_t axis = 0; axis < depth_values.size(); ++axis)
    bindings.emplace_back(depth.variables[axis], depth_values[axis]);
  return bindings;
}

Expr MatrixProduct::Left(const Expr& left, const Expr& batch_value, Index depth_values,
                         int steps) const {
  const int group = format.group();
  const Expr element = loop::Lane(group * steps);
  if (!depth_values.empty()) depth_values.back() = depth_values.back() + element / group;
  loop::Bindings here = At(batch_value, depth_values);
  here.front().second = element % group;
  const Expr elements = Substitute(left, here);
  return group == 1 ? elements : JoinLanes(elements, steps);
}

Expr MatrixProduct::Right(const Expr& batch_value, const Index& depth_values, const Expr& panel,
                          const Expr& column_in_panel) const {
  const Expr step = depth_values.empty() ? 0 : depth_values.back();
  const Expr offset = Substitute(panel_row(), At(batch_value, depth_values)) +
                      panel * panel_stride + column_in_panel;
  return format.Right(step, [&](const Expr& row) {
    const Expr stored = Load(panels, offset + (row - format.RowOf(step)) * panel_width);
    return Cast(ComputeType(stored.dtype()), stored);
  });
}

MatrixProduct MatrixProduct::RowsFrom(const Expr& first, const Size& count) const {
  MatrixProduct part = *this;
  part.row = IndexVariable("row", count);
  for (Expr* expr : {part.depth.exprs.data(), &part.result, &part.offset})
    *expr = Substitute(*expr, {{row, first + part.row}});
  return part;
}

MatrixProduct AsMatrixProduct(const FusedKernel& fused) {
  const Node& anchor = *fused.anchor();
  const Call c(anchor,
               [&](int input, const Index& i) { return fused.Element(anchor.inputs[input], i); });
  const PanelFormat format = PanelFormat::Of(c);
  const Expr member = IndexOver({format.group()})[0];
  Operands o =
      (anchor.Is("packed_conv") ? ConvOperands : MatmulOperands)(c, format.group(), member);

  const Shape& panels = c.In(1).shape;
  Shape depth;
  for (const Expr& k : o.depth) depth.push_back(k.size() ? 1 : ExtentOf(k));
  Index first_panel = o.panel_batch;
  first_panel.insert(first_panel.end(), {0, format.RowOf(Flatten(o.depth, depth)), 0});
  const Call offsets(anchor, [&](int, const Index& i) { return Flatten(i, panels); });
  Iteration loops(o.depth, {o.left, offsets.In(1).Broadcast(first_panel)});
  loops.JoinContiguous();

  const Expr sum = loop::Variable("sum", {ComputeType(c.Out().dtype)});
  return {.batch = o.batch,
          .row = o.row,
          .column = o.column,
          .depth = std::move(loops),
          .member = member,
          .format = format,
          .panels = fused.BufferOf(anchor.inputs[1]),
          .panel_width = static_cast<int>(panels.back().offset()),
          .panel_stride = panels.back() * panels.end()[-2],
          .seams = SeamsOf(anchor, format.group()),
          .sum = sum,
          .result = fused.Tail(o.offset, sum),
          .offset = fused.ResultOffset(o.offset)};
}

}  // namespace ferry
