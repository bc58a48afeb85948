// Sparse matrices, as the data, indices and indptr of SciPy's CSR and BSR forms.

#include "compiler/ops/sparse.h"

#include "compiler/graph/builder.h"
#include "compiler/loop/rewrite.h"
#include "compiler/ops/indexing.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using loop::Opcode;

// A row's loop needs a bound. Only repeated columns can make it longer than the matrix is wide.
constexpr int64_t kLongestNarrowRow = 256;
Size LongestRow(const Size& entries, const Size& columns) {
  return Min(entries, Max(columns, kLongestNarrowRow));
}

// Where the entries of a matrix lie, in int32 vectors that have been checked.
struct Pattern {
  // Of each row.
  Value begins, lengths;
  // Of each entry.
  Value columns;
};

// For the inputs from `data` on. Without a count of `columns` the matrix is square.
Pattern CheckedPattern(const Call& c, int data, const std::optional<Size>& columns) {
  const int indices = data + 1;
  const int indptr = data + 2;
  const Size& entries = c.In(data).shape[0];
  TypeOfInput(c, indices, Takes::kIntegers);
  TypeOfInput(c, indptr, Takes::kIntegers);
  RequireShape(c, indices, {entries}, "with a column for each entry of " + c.Describe(data));
  c.RequireRank(indptr, 1);
  c.RequireAtMost(1, c.In(indptr).shape[0], "%s must have one value more than there are rows",
                  c.Describe(indptr));
  const Size rows = c.In(indptr).shape[0] - 1;
  const Size width = columns.value_or(rows);
  c.RequireAtMost(entries + c.In(indptr).shape[0], INT32_MAX, "%s has too many entries for int32",
                  c.Describe(data));

  const auto checked = [&](Value v, const Size& extent, const std::string& message) {
    return Cast(CheckIndices(v, extent, message), DType::kInt32);
  };
  const Value bounds = checked(c.Arg(indptr), entries + 1,
                               "an index in \"indptr\" is out of range for " + c.Describe(data));
  const Value begins = SliceAxis(bounds, 0, 0, rows);
  const Value unplaced = checked(SliceAxis(bounds, 0, 0, 1) - SliceAxis(bounds, 0, rows, 1) +
                                     SizeValue(c.graph(), entries, DType::kInt32),
                                 1,
                                 "an index in \"indptr\" is out of range: it must start at 0, and "
                                 "end at the count of entries");
  return {begins + unplaced,
          checked(SliceAxis(bounds, 0, 1, rows) - begins, LongestRow(entries, width) + 1,
                  "an index in \"indptr\" is out of range: it must never fall, nor give a row more "
                  "entries than there are columns"),
          checked(c.Arg(indices), width,
                  absl::StrFormat("an index in \"indices\" is out of range for %s columns",
                                  ToString(width))) +
              unplaced};
}

// The row of each entry.
Value RowsOf(const Pattern& pattern) {
  const Size& entries = pattern.columns.shape()[0];
  const Value ends = RunningSum(Tally(pattern.begins + pattern.lengths, entries + 1));
  return SliceAxis(ends, 0, 0, entries);
}

// With the pattern in one table, a kernel needs no more buffers than every GPU can bind.
Pattern PatternIn(Value table, const Size& rows, const Size& entries) {
  return {SliceAxis(table, 0, 0, rows), SliceAxis(table, 0, rows, rows),
          SliceAxis(table, 0, 2 * rows, entries)};
}

Expr BlockProductElement(const Call& c, const Index& stored) {
  const SparseProduct product(c);
  const Index i = product.Plain(stored);
  const Operand blocks = c.In(1);
  const Expr begin = product.Begin(i[1]);
  return ReduceFirst(Opcode::kAdd, product.Length(i[1]), [&](const Expr& k) {
    const Expr entry = begin + k;
    const Expr column = product.Column(entry);
    const Expr sum = Reduce(Opcode::kAdd, blocks.shape[2], [&](const Expr& j) {
      const Expr element = c.In(0)(product.Stored(Index{i[0], column, j}));
      return element * blocks({entry, i[2], j});
    });
    return IfThenElse(entry < blocks.shape[0], sum, 0);
  });
}

Values BlockProductGradient(const Call& c, Value dy) {
  if (c.Flag("by_columns")) Fail("a product by columns has no gradient");
  const Value x = c.Arg(0);
  const Value blocks = c.Arg(1);
  const Pattern pattern = PatternIn(c.Arg(2), c.SizeOf("rows"), blocks.shape()[0]);
  // Each is [entries, M, a side of a block].
  const Value left = Gather(SwapAxes(x, 0, 1), pattern.columns, 0);
  const Value right = Gather(SwapAxes(dy, 0, 1), RowsOf(pattern), 0);
  const Value terms = SwapAxes(Apply("matmul", {right, blocks}), 0, 1);
  return {Apply("scatter", {Zeros(c.graph(), x.type()), pattern.columns, terms}, {{"axis", 1}}),
          Apply("matmul", {SwapAxes(right, 1, 2), left})};
}

OpDef BlockProduct() {
  return Op("sparse_block_product",
            "x [M, columns, width] times the transpose of a matrix of blocks [entries, height, "
            "width], as [M, rows, height]. The table holds each row's beginning, each row's "
            "length, and each entry's column. With `by_columns`, M is the last axis of both.")
      .Input("x")
      .Input("blocks")
      .Input("table")
      .RequiredAttr("rows", AttrKind::kSize)
      .Attr("by_columns", 0)
      .Internal()
      .Pattern(Fusion::kFusableOutput)
      .Type([](const Call& c) {
        c.RequireRank(0, 3);
        c.RequireRank(1, 3);
        const Shape x = SparseProduct(c).Plain(c.In(0).shape);
        const Shape& blocks = c.In(1).shape;
        if (c.In(1).dtype != TypeOfInput(c, 0, Takes::kNumbers) || c.In(2).dtype != DType::kInt32) {
          Fail("%s and %s do not suit %s", c.Describe(1), c.Describe(2), c.Describe(0));
        }
        c.RequireAtMost(Min(blocks[0], 1), x[1], "%s has no columns", c.Describe(0));
        c.RequireEqual(x[2], blocks[2], "%s and %s differ in width", c.Describe(0), c.Describe(1));
        RequireShape(c, 2, {2 * c.SizeOf("rows") + blocks[0]}, "to suit " + c.Describe(1));
        return TensorType{c.In(0).dtype,
                          SparseProduct(c).Stored(Shape{x[0], c.SizeOf("rows"), blocks[1]})};
      })
      .Compute(BlockProductElement)
      .Gradient(BlockProductGradient);
}

Value SparseDense(const Call& c) {
  c.RequireRank(0, 2);
  const Shape& x = c.In(0).shape;
  const Shape& data = c.In(1).shape;
  if (data.size() != 1 && data.size() != 3)
    Fail("%s must have 1 axis for CSR, or 3 for BSR", c.Describe(1));
  if (c.In(1).dtype != TypeOfInput(c, 0, Takes::kNumbers)) {
    Fail("%s and %s differ in type; cast one of them", c.Describe(0), c.Describe(1));
  }
  const Shape blocks = data.size() == 3 ? data : Shape{data[0], 1, 1};
  const std::string problem = absl::StrFormat("the blocks of %s do not divide the columns of %s",
                                              c.Describe(1), c.Describe(0));
  c.RequireAtMost(1, blocks[2], "%s", problem);
  c.RequireEqual(x[1] % blocks[2], 0, "%s", problem);
  const auto [begins, lengths, columns] = CheckedPattern(c, 1, x[1] / blocks[2]);
  const Size& rows = begins.shape()[0];
  const Values inputs = {Reshape(c.Arg(0), {x[0], x[1] / blocks[2], blocks[2]}),
                         Reshape(c.Arg(1), blocks),
                         Apply("concat", {begins, lengths, columns}, {{"axis", 0}})};
  return Reshape(Apply("sparse_block_product", inputs, {{"rows", rows}}), {x[0], rows * blocks[1]});
}

// A counting sort of the entries by column, which keeps each column's rows in order.
Values SparseTranspose(const Call& c) {
  c.RequireRank(0, 1);
  const Pattern pattern = CheckedPattern(c, 0, std::nullopt);
  const Size& size = pattern.begins.shape()[0];
  const Size& entries = c.In(0).shape[0];
  const Value indptr = RunningSum(Tally(pattern.columns + 1, size + 1));
  const Value places =
      PadAxis(indptr + SizeValue(c.graph(), size + 1, DType::kInt32), 0, 0, entries);
  const Value order =
      SliceAxis(Apply("distribute", {places, pattern.columns}), 0, size + 1, entries);
  return {Gather(c.Arg(0), order, 0), Cast(Gather(RowsOf(pattern), order, 0), c.In(1).dtype),
          Cast(indptr, c.In(2).dtype)};
}

}  // namespace

Expr SparseProduct::Begin(const Expr& row) const {
  return BoundedIndex(c_.In(2)({row}), c_.In(1).shape[0] + 1);
}

Expr SparseProduct::Length(const Expr& row) const {
  const Size longest = LongestRow(c_.In(1).shape[0], Plain(c_.In(0).shape)[1]);
  return BoundedIndex(c_.In(2)({row + c_.SizeOf("rows")}), longest + 1);
}

Expr SparseProduct::Column(const Expr& entry) const {
  return BoundedIndex(c_.In(2)({entry + 2 * c_.SizeOf("rows")}), Max(Plain(c_.In(0).shape)[1], 1));
}

std::vector<OpDef> SparseOps() {
  return {
      Op("sparse_dense",
         "x [M, K] times the transpose of a matrix [N, K] in SciPy's CSR form, or its BSR form if "
         "`data` has 3 axes.")
          .Input("x")
          .Input("data")
          .Input("indices")
          .Input("indptr")
          .Pattern(Fusion::kReduction)
          .Expand(SparseDense),
      Op("sparse_transpose",
         "The data, indices and indptr of the transpose of a square CSR matrix, with indices "
         "sorted.")
          .Input("data")
          .Input("indices")
          .Input("indptr")
          .ExpandAll({"data", "indices", "indptr"}, SparseTranspose),
      BlockProduct(),
  };
}

}  // namespace ferry
