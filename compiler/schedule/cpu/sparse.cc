// The generator of sparse products. A tile is a few rows of the dense operand by one row of blocks,
// and its sums stay in registers while it walks that row's entries. Vectors run along one of those
// two axes, and the other is unrolled. One task keeps its rows in cache for many rows of blocks.

#include "compiler/ops/sparse.h"

#include <algorithm>
#include <bit>

#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/iteration.h"
#include "compiler/schedule/strips.h"

namespace ferry::cpu {
namespace {

// Enough sums to hide a multiply-add's latency. More rows would no longer fit in L1.
constexpr int kUsefulSums = 8;
constexpr int kMostVectors = 4;
// The outputs that one task makes for each of its rows.
constexpr int64_t kTaskOutputs = 1024;

class Generator {
 public:
  Generator(const FusedKernel& fused, const Target& target)
      : fused_(fused),
        node_(*fused.anchor()),
        call_(node_,
              [&](int input, const Index& i) { return fused.Element(node_.inputs[input], i); }),
        product_(call_),
        shape_(product_.Plain(node_.types[0].shape)),
        height_(shape_[2].offset()),
        dtype_(ComputeType(node_.types[0].dtype)),
        lanes_(target.Lanes(dtype_)),
        place_(loop::IndexOver(node_.types[0].shape)),
        sum_(loop::Variable("sum", {dtype_})),
        result_(fused.Tail(Flatten(place_, node_.types[0].shape), sum_)) {}

  loop::Kernel Generate() && {
    const int vectors = static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(
        product_.by_columns() ? kUsefulSums / height_ : height_ / lanes_, 1, kMostVectors)));
    const int64_t rows = product_.by_columns() ? int64_t{vectors} * lanes_
                                               : EvenStep(shape_[0], kUsefulSums / vectors);
    const int64_t run = EvenStep(shape_[1], std::max<int64_t>(kTaskOutputs / height_, 1));
    const Shape grid = {CeilDiv(shape_[0], rows), CeilDiv(shape_[1], run)};
    const Expr task = loop::IndexVariable("task", Product(grid));
    const Index place = Unflatten(task, grid);
    const Expr first = b_.Let("tile", place[0]) * rows;
    const Expr end = Min(first + rows, Expr(shape_[0]));
    const Expr first_row = b_.Let("run", place[1]) * run;
    b_.For("row", first_row, Min(first_row + run, Expr(shape_[1])), [&](const Expr& row) {
      if (product_.by_columns()) {
        return ForStrips(b_, first, end, shape_[0], vectors * lanes_, [&](const Strip& strip) {
          ForHeights([&](const Expr& from, int64_t count) { EmitTile(row, strip, from, count); });
        });
      }
      ForStrips(b_, 0, height_, height_, vectors * lanes_, [&](const Strip& strip) {
        b_.If(
            loop::Bool(shape_[0] % rows == 0) | (first + rows <= shape_[0]),
            [&] { EmitTile(row, strip, first, rows); },
            [&] {
              b_.For("one", first, end, [&](const Expr& one) { EmitTile(row, strip, one, 1); });
            });
      });
    });
    return {fused_.Name(), fused_.buffers(), task, std::move(b_).Finish()};
  }

 private:
  // Covers a block's height in runs that the registers hold.
  void ForHeights(const std::function<void(const Expr& first, int64_t count)>& body) {
    b_.For("part", height_ / kUsefulSums,
           [&](const Expr& i) { body(i * kUsefulSums, kUsefulSums); });
    if (const int64_t rest = height_ % kUsefulSums; rest != 0) body(height_ - rest, rest);
  }

  // The strip lies along the vectors' axis, and `count` places from `first` on along the other.
  void EmitTile(const Expr& row, const Strip& strip, const Expr& first, int64_t count) {
    const bool by_columns = product_.by_columns();
    std::vector<Expr> sums(count);
    for (Expr& sum : sums) sum = b_.Declare("sum", loop::IntConstant(dtype_, 0), strip.lanes);
    const Shape& blocks = node_.inputs[1].shape();
    const Expr begin = b_.Let("begin", product_.Begin(row));
    b_.For(
        "entry", begin, Min(begin + product_.Length(row), Expr(blocks[0])), [&](const Expr& entry) {
          const Expr column = b_.Let("column", product_.Column(entry));
          b_.For("j", blocks[2], [&](const Expr& j) {
            const auto dense = [&](const Expr& m) {
              return call_.In(0)(product_.Stored(Index{m, column, j}));
            };
            const auto weight = [&](const Expr& i) { return call_.In(1)({entry, i, j}); };
            const Expr vector = b_.Let(
                "vector",
                strip.Masked(by_columns ? dense(strip.position()) : weight(strip.position())));
            for (int64_t u = 0; u < count; ++u)
              b_.Assign(sums[u],
                        MulAdd(by_columns ? weight(first + u) : dense(first + u), vector, sums[u]));
          });
        });
    for (int64_t u = 0; u < count; ++u) {
      const Index at = by_columns ? Index{row, first + u, strip.position()}
                                  : Index{first + u, row, strip.position()};
      loop::Bindings here = {{sum_, sums[u]}};
      for (int axis = 0; axis < 3; ++axis) here.emplace_back(place_[axis], at[axis]);
      b_.Store(fused_.output(), Flatten(at, node_.types[0].shape),
               strip.Masked(Substitute(result_, here)), strip.mask);
    }
  }

  const FusedKernel& fused_;
  const Node& node_;
  const Call call_;
  const SparseProduct product_;
  // Of the result: dense rows, rows of blocks, and their height.
  const Shape shape_;
  const int64_t height_;
  const DType dtype_;
  const int lanes_;
  // The kernel's result at `place_`, in terms of the variable `sum_`.
  const Index place_;
  const Expr sum_, result_;
  loop::Builder b_;
};

}  // namespace

loop::Kernel GenerateSparse(const FusedKernel& fused, const Target& target) {
  return Generator(fused, target).Generate();
}

}  // namespace ferry::cpu
