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
        t_(ChooseTiling(p_, ConfigOf(*fused.anchor()), gpu)),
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
    t_.stages > 0 ? MultiplyStaged() : MultiplyDirect();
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
      int grain = kLanes * p_.format.group();
      while (grain > 1 && (start % grain).size() != Size(0)) grain /= 2;
      return WithArgs(part,
                      {part.arg(0) - start + b_.Let("row", start / grain) * grain, part.arg(1)});
    });
  }

  Expr AtDepth(const Expr& expr, const Index& depth) const {
    return Substitute(expr, p_.At(batch_, depth));
  }

  Expr Right(const Index& depth, const Expr& column, const Expr& mask = loop::Bool(true)) const {
    return IfThenElse(mask, p_.Right(batch_, depth, panel_, column + Lane(kLanes)), 0);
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
        b_.Assign(sum, p_.format.MultiplyAdd(left(r), columns, sum));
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
        for (Expr& row : left) row = b_.Let("left", p_.Left(row, batch_, at(k), lanes));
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

  // A thread's share of one stage of the operands, on its way to shared memory.
  struct Fetched {
    std::vector<Expr> lefts, rights;
  };
  Shape LeftVectors() const { return {t_.rows(), kStagedDepth / kLanes}; }
  Shape RightVectors() const { return {kStagedDepth, p_.panel_width / kLanes}; }

  // `place` is along each loop over depth, the last of which counts stages.
  Fetched Fetch(const std::vector<Expr>& rows, const Index& place) {
    const Expr first = place.back() * kStagedDepth;
    const auto at = [&](const Expr& k) {
      Index depth = place;
      depth.back() = k;
      return depth;
    };
    Fetched fetched;
    for (size_t i = 0; const auto& [vector, exists] : ShareOf(LeftVectors())) {
      const Expr k = first + vector[1] * kLanes;
      const Expr left = p_.Left(rows[i++], batch_, at(k), kLanes);
      fetched.lefts.push_back(b_.Let("left", IfThenElse(k < depth_.back(), left, 0)));
    }
    for (const auto& [vector, exists] : ShareOf(RightVectors())) {
      const Expr k = first + vector[0];
      fetched.rights.push_back(
          b_.Let("right", Right(at(k), vector[1] * kLanes, k < depth_.back())));
    }
    return fetched;
  }

  // Both shared arrays are indexed by depth first, and `copy` says which stage of them to use.
  void Share(const Fetched& fetched, const Expr& copy) {
    const Expr first = copy * kStagedDepth;
    for (size_t i = 0; const auto& [vector, exists] : ShareOf(LeftVectors())) {
      const Expr& left = fetched.lefts[i++];
      for (int lane = 0; lane < kLanes; ++lane) {
        const Expr k = first + vector[1] * kLanes + lane;
        b_.Store(lefts_, k * t_.rows() + vector[0], LaneOf(left, lane), exists);
      }
    }
    for (size_t i = 0; const auto& [vector, exists] : ShareOf(RightVectors())) {
      b_.Store(rights_, (first + vector[0]) * p_.panel_width + vector[1] * kLanes + Lane(kLanes),
               fetched.rights[i++], exists);
    }
  }

  void MultiplyShared(const Expr& copy) {
    b_.For("k", kStagedDepth, [&](const Expr& step) {
      const Expr k = copy * kStagedDepth + step;
      std::vector<Expr> left;
      for (int r = 0; r < t_.thread_rows; r += kLanes) {
        left.push_back(b_.Let("left", Load(lefts_, k * t_.rows() + own_row_ + r + Lane(kLanes))));
      }
      Step([&](int r) { return LaneOf(left[r / kLanes], r % kLanes); },
           [&](int v) { return Load(rights_, k * p_.panel_width + Column(v) + Lane(kLanes)); });
    });
  }

  void MultiplyStaged() {
    const int64_t held = int64_t{t_.stages} * kStagedDepth;
    const DType dtype = p_.left().dtype() == DType::kUInt32 ? DType::kUInt32 : p_.sum.dtype();
    lefts_ = b_.AllocateShared("lefts", dtype, held * t_.rows());
    rights_ = b_.AllocateShared("rights", dtype, held * p_.panel_width);
    std::vector<Expr> rows;
    for (const auto& [vector, exists] : ShareOf(LeftVectors())) {
      rows.push_back(LetLeftRow(vector[0]));
    }
    Shape stages = depth_;
    stages.back() = CeilDiv(stages.back(), kStagedDepth);
    if (t_.stages == 2) return MultiplyWhileFetching(rows, stages);
    ForOuterDepth({}, [&](const DepthAt& at) {
      b_.For("stage", stages.back(), [&](const Expr& stage) {
        Share(Fetch(rows, at(stage)), 0);
        b_.Barrier();
        MultiplyShared(0);
        b_.Barrier();
      });
    });
  }

  // Double buffering: a stage's loads are under way during the arithmetic of the one before, and a
  // stage needs only one barrier. The last is fetched twice, which saves a branch.
  void MultiplyWhileFetching(const std::vector<Expr>& rows, const Shape& stages) {
    const Size count = Product(stages);
    b_.If(Expr(count) > 0, [&] {
      Share(Fetch(rows, Index(stages.size(), 0)), 0);
      b_.For("stage", count, [&](const Expr& stage) {
        b_.Barrier();
        Index next = Unflatten(b_.Let("next", Min(stage + 1, Expr(count - 1))), stages);
        for (Expr& each : next) each = b_.Let("place", each);
        const Fetched fetched = Fetch(rows, next);
        const Expr copy = b_.Let("copy", stage % 2);
        MultiplyShared(copy);
        Share(fetched, 1 - copy);
      });
    });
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
  loop::Buffer lefts_, rights_;
};

}  // namespace

loop::Kernel GenerateContraction(const FusedKernel& fused, const GpuTarget& gpu) {
  return Generator(fused, gpu).Generate();
}

}  // namespace ferry::gpu
