// The generator of matrix products and convolutions. A workgroup makes a tile of rows by one panel
// of columns, and each thread keeps a smaller tile of sums in its registers. Where shared memory is
// fast, the threads fetch each few steps of both operands together; elsewhere each reads its own.
// When there are too few tiles to fill the device, the depth is split among threads too.

#include <algorithm>
#include <utility>

#include "compiler/schedule/gpu/generators.h"
#include "compiler/schedule/gpu/tile.h"
#include "compiler/schedule/strips.h"

namespace ferry::gpu {
namespace {

using loop::Lane;

class Generator {
 public:
  Generator(const FusedKernel& fused, const GpuTarget& gpu)
      : fused_(fused),
        p_(AsMatrixProduct(fused)),
        t_(ChooseTiling(p_, gpu)),
        depth_(p_.depth.Extents()),
        vectors_(t_.thread_columns / kLanes),
        thread_(loop::IndexVariable("thread", t_.threads())) {}

  loop::Kernel Generate() && {
    // Rows vary fastest, so that a range of tasks needs only a range of the panels.
    const Shape grid = {ExtentOf(p_.batch), CeilDiv(ExtentOf(p_.column), p_.panel_width),
                        CeilDiv(ExtentOf(p_.row), t_.rows())};
    const Expr task = loop::IndexVariable("task", Product(grid));
    const Index place = Unflatten(task, grid);
    batch_ = b_.Let("batch", place[0]);
    panel_ = b_.Let("panel", place[1]);
    first_row_ = b_.Let("block", place[2]) * t_.rows();
    const Index seat = Unflatten(thread_, {t_.slices, t_.group_rows, t_.group_columns});
    slice_ = b_.Let("slice", seat[0]);
    own_row_ = b_.Let("y", seat[1]) * t_.thread_rows;
    own_column_ = b_.Let("x", seat[2]) * kLanes;

    sums_.resize(static_cast<size_t>(t_.thread_rows) * vectors_);
    for (Expr& sum : sums_) sum = b_.Declare("sum", loop::IntConstant(p_.sum.dtype(), 0), kLanes);
    t_.staged ? MultiplyStaged() : MultiplyDirect();
    if (t_.slices > 1) JoinSlices();
    b_.If(Equal(slice_, 0), [&] { Finish(); });
    return {absl::StrFormat("%s_%dx%d", fused_.Name(), t_.rows(), p_.panel_width), fused_.buffers(),
            task, std::move(b_).Finish(), thread_};
  }

 private:
  // Within the panel. A thread's vectors are spread out, so that its neighbours' lie beside them.
  Expr Column(int vector) const { return own_column_ + vector * t_.group_columns * kLanes; }

  // The left operand along one row of the tile, in terms of the depth. The divisions that find the
  // row are done here, outside the loops. Rows past the last repeat it.
  Expr LetLeftRow(const Expr& row_in_tile) {
    const Expr row = Min(first_row_ + row_in_tile, Expr(ExtentOf(p_.row) - 1));
    const Expr left = Substitute(p_.left(), {{p_.batch, batch_}, {p_.row, row}});
    return Rewrite(left, [&](const Expr& part) {
      if (part.opcode() != loop::Opcode::kLoad) return part;
      const Expr start = AtDepth(part.arg(0), Index(depth_.size(), 0));
      const int grain = (start % kLanes).size() == Size(0) ? kLanes : 1;
      return WithArgs(part,
                      {part.arg(0) - start + b_.Let("row", start / grain) * grain, part.arg(1)});
    });
  }

  Expr AtDepth(const Expr& expr, const Index& depth) const {
    return Substitute(expr, p_.At(batch_, depth));
  }

  Expr Right(const Index& depth, const Expr& column, const Expr& mask = loop::Bool(true)) const {
    const Expr offset = AtDepth(p_.panel_row(), depth) + panel_ * p_.panel_stride + column;
    return Cast(p_.sum.dtype(), Load(p_.panels, offset + Lane(kLanes), mask));
  }

  // Runs `body` for each place in all the loops over depth but the last. It is given a function
  // that completes that place.
  using DepthAt = std::function<Index(const Expr& last)>;
  void ForOuterDepth(const Index& outer, const std::function<void(const DepthAt&)>& body) {
    const auto with = [&](const Expr& k) {
      Index depth = outer;
      if (!depth_.empty()) depth.push_back(k);
      return depth;
    };
    if (outer.size() + 1 >= depth_.size()) {
      body(with);
    } else {
      b_.For("tap", depth_[outer.size()], [&](const Expr& k) { ForOuterDepth(with(k), body); });
    }
  }

  // Adds the outer product of one step of the depth.
  void Step(const std::function<Expr(int row)>& left,
            const std::function<Expr(int vector)>& right) {
    for (int v = 0; v < vectors_; ++v) {
      const Expr columns = b_.Let("right", right(v));
      for (int r = 0; r < t_.thread_rows; ++r) {
        const Expr& sum = sums_[r * vectors_ + v];
        b_.Assign(sum, MulAdd(left(r), columns, sum));
      }
    }
  }

  void MultiplyDirect() {
    std::vector<Expr> rows(t_.thread_rows);
    for (int r = 0; r < t_.thread_rows; ++r) rows[r] = LetLeftRow(own_row_ + r);
    const Size extent = depth_.empty() ? 1 : depth_.back();
    const int lanes = extent % kLanes == 0 ? kLanes : 1;
    const Size count = extent / lanes;
    const Expr steps =
        count % t_.slices == 0 ? count / t_.slices : (count - slice_ + t_.slices - 1) / t_.slices;
    ForOuterDepth({}, [&](const DepthAt& at) {
      b_.For("k", steps, [&](const Expr& step) {
        const Expr k = (step * t_.slices + slice_) * lanes;
        std::vector<Expr> left = rows;
        for (Expr& row : left) row = b_.Let("left", AtDepth(row, at(k + Lane(lanes))));
        for (int lane = 0; lane < lanes; ++lane) {
          Step([&](int r) { return LaneOf(left[r], lane); },
               [&](int v) { return Right(at(k + lane), Column(v)); });
        }
      });
    });
  }

  // The vectors of an array of this shape that fall to this thread when all share them out, each
  // with whether there is such a vector.
  std::vector<std::pair<Index, Expr>> ShareOf(const Shape& shape) const {
    const int64_t count = Product(shape).offset();
    std::vector<std::pair<Index, Expr>> share;
    for (int64_t first = 0; first < count; first += t_.threads()) {
      const Expr id = thread_ + first;
      share.emplace_back(Unflatten(Min(id, Expr(count - 1)), shape), id < count);
    }
    return share;
  }

  void MultiplyStaged() {
    const DType dtype = p_.sum.dtype();
    const Size& extent = depth_.back();
    // Both are indexed by depth first.
    const loop::Buffer lefts = b_.AllocateShared("lefts", dtype, int64_t{kStagedDepth} * t_.rows());
    const loop::Buffer rights =
        b_.AllocateShared("rights", dtype, int64_t{kStagedDepth} * p_.panel_width);
    const auto left_share = ShareOf({t_.rows(), kStagedDepth / kLanes});
    std::vector<Expr> rows;
    rows.reserve(left_share.size());
    for (const auto& [place, exists] : left_share) rows.push_back(LetLeftRow(place[0]));

    ForOuterDepth({}, [&](const DepthAt& at) {
      b_.For("stage", CeilDiv(extent, kStagedDepth), [&](const Expr& stage) {
        for (size_t i = 0; const auto& [place, exists] : left_share) {
          const Expr k = stage * kStagedDepth + place[1] * kLanes;
          const Expr left =
              b_.Let("left", IfThenElse(k < extent, AtDepth(rows[i++], at(k + Lane(kLanes))), 0));
          for (int lane = 0; lane < kLanes; ++lane) {
            b_.Store(lefts, (place[1] * kLanes + lane) * t_.rows() + place[0], LaneOf(left, lane),
                     exists);
          }
        }
        for (const auto& [place, exists] : ShareOf({kStagedDepth, p_.panel_width / kLanes})) {
          const Expr k = stage * kStagedDepth + place[0];
          b_.Store(rights, place[0] * p_.panel_width + place[1] * kLanes + Lane(kLanes),
                   Right(at(k), place[1] * kLanes, k < extent), exists);
        }
        b_.Barrier();
        b_.For("k", kStagedDepth, [&](const Expr& k) { StepStaged(lefts, rights, k); });
        b_.Barrier();
      });
    });
  }

  void StepStaged(const loop::Buffer& lefts, const loop::Buffer& rights, const Expr& k) {
    std::vector<Expr> left;
    for (int r = 0; r < t_.thread_rows; r += kLanes) {
      left.push_back(b_.Let("left", Load(lefts, k * t_.rows() + own_row_ + r + Lane(kLanes))));
    }
    Step([&](int r) { return LaneOf(left[r / kLanes], r % kLanes); },
         [&](int v) { return Load(rights, k * p_.panel_width + Column(v) + Lane(kLanes)); });
  }

  // Leaves the whole sums with the threads of slice 0.
  void JoinSlices() {
    const int count = static_cast<int>(sums_.size());
    const loop::Buffer partials =
        b_.AllocateShared("partials", p_.sum.dtype(), int64_t{count} * t_.threads() * kLanes);
    const auto slot = [&](int i, const Expr& thread) {
      return (thread + i * t_.threads()) * kLanes + Lane(kLanes);
    };
    for (int i = 0; i < count; ++i) b_.Store(partials, slot(i, thread_), sums_[i]);
    b_.Barrier();
    b_.If(Equal(slice_, 0), [&] {
      b_.For("slice", 1, t_.slices, [&](const Expr& slice) {
        const Expr other = thread_ + slice * (t_.threads() / t_.slices);
        for (int i = 0; i < count; ++i)
          b_.Assign(sums_[i], sums_[i] + Load(partials, slot(i, other)));
      });
    });
  }

  // Applies the fused tail, and stores the result.
  void Finish() {
    const Size columns = ExtentOf(p_.column);
    for (int r = 0; r < t_.thread_rows; ++r) {
      const Expr row = first_row_ + own_row_ + r;
      for (int v = 0; v < vectors_; ++v) {
        Strip strip{panel_ * p_.panel_width + Column(v), kLanes, loop::Bool(true)};
        if (columns % kLanes != 0) strip.mask = strip.position() < columns;
        const loop::Bindings here = {{p_.batch, batch_},
                                     {p_.row, row},
                                     {p_.column, strip.position()},
                                     {p_.sum, sums_[r * vectors_ + v]}};
        b_.If((row < ExtentOf(p_.row)) & (strip.base < columns), [&] {
          b_.Store(fused_.output(), Substitute(p_.offset, here),
                   strip.Masked(Substitute(p_.result, here)), strip.mask);
        });
      }
    }
  }

  const FusedKernel& fused_;
  const MatrixProduct p_;
  const Tiling t_;
  const Shape depth_;
  // In each of a thread's rows.
  const int vectors_;
  const Expr thread_;

  loop::Builder b_;
  // The task's place, and the thread's place in its tile.
  Expr batch_, panel_, first_row_;
  Expr slice_, own_row_, own_column_;
  std::vector<Expr> sums_;
};

}  // namespace

loop::Kernel GenerateContraction(const FusedKernel& fused, const GpuTarget& gpu) {
  return Generator(fused, gpu).Generate();
}

}  // namespace ferry::gpu
