// The default schedule. The result is cut into *rows*: sets of elements that share their
// reductions, which are single elements if there are none. A *team* of threads makes each row,
// first sharing the terms of each reduction and then the row's elements. Most teams are one thread.

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/loop/rewrite.h"
#include "compiler/schedule/gpu/generators.h"
#include "compiler/schedule/reductions.h"

namespace ferry::gpu {
namespace {

using loop::Builder;
using loop::Opcode;

constexpr int kMaxThreads = 256;
// Fewer terms for each thread would not repay the barriers, and more would make a long wait.
constexpr int64_t kFewestTerms = 8;
constexpr int64_t kMostTerms = 1024;
// With those of the reductions inside. This keeps a thread clear of any driver's cap on loops.
constexpr int64_t kMostNestedTerms = 8192;
// What a symbolic size is taken to be.
constexpr int64_t kTypicalTerms = 256;
constexpr int64_t kTypicalRows = 64;
// Threads that should read neighbouring addresses.
constexpr int64_t kCoalescedThreads = 32;

Expr AccumulateAlone(Builder& b, const Expr& reduce) {
  return AccumulateInOrder(b, reduce, AccumulateAlone);
}

int64_t NestedTerms(const Expr& reduce) {
  int64_t inner = 1;
  for (const Expr& part : PartsOf(reduce.arg(1), Opcode::kReduce)) {
    if (Uses(part, reduce.arg(0))) inner = std::max(inner, NestedTerms(part));
  }
  return std::min<int64_t>(ExtentOf(reduce.arg(0)).constant().value_or(1) * inner, INT32_MAX);
}

class Generator {
 public:
  Generator(const FusedKernel& fused, const GpuTarget& gpu, const Assignment& assignment)
      : fused_(fused),
        loops_(assignment.index, {assignment.offset, assignment.value}),
        threads_(
            static_cast<int>(std::bit_floor<unsigned>(std::min(gpu.workgroup_size, kMaxThreads)))),
        warp_size_(gpu.warp_size) {
    loops_.SplitAtDivisions();
    loops_.JoinContiguous();
    const std::vector<Expr> reductions = PartsOf(loops_.exprs[1], Opcode::kReduce);
    const Expr last = loops_.variables.empty() ? Expr() : loops_.variables.back();
    const int outer = SinkUnreducedLoops(loops_, reductions);
    const Shape extents = loops_.Extents();
    rows_ = {extents.begin(), extents.begin() + outer};
    row_ = {extents.begin() + outer, extents.end()};
    if (!reductions.empty()) ChooseTeam(reductions, gpu);
    if (team_ == 1 && outer > 0 && loops_.variables[outer - 1].get() == last.get() &&
        rows_.back() % kLanes == 0 && !CountVaries(reductions, last)) {
      lanes_ = kLanes;
      rows_.back() = rows_.back() / kLanes;
    }
    // Leave no more threads idle than the rows make necessary.
    if (const std::optional<int64_t> rows = Product(rows_).constant();
        rows < threads_ / team_ && rows) {
      threads_ = team_ * static_cast<int>(std::bit_ceil<unsigned>(*rows));
    }
  }

  loop::Kernel Generate() && {
    const int teams = threads_ / team_;
    const Size rows = Product(rows_);
    const Expr task = loop::IndexVariable("task", CeilDiv(rows, teams));
    thread_ = loop::IndexVariable("thread", threads_);
    member_ = interleaved_ ? thread_ / teams : thread_ % team_;
    const Expr row = task * teams + (interleaved_ ? thread_ % teams : thread_ / team_);

    // Threads past the last row repeat it, as all must reach the barriers, but store nothing.
    Index place = Unflatten(b_.Let("row", Min(row, Expr(rows - 1))), rows_);
    if (lanes_ > 1) place.back() = place.back() * lanes_ + loop::Lane(lanes_);
    const Index inner(loops_.variables.begin() + std::ssize(rows_), loops_.variables.end());
    const loop::Bindings in_row = Bind(loops_.variables, place);
    const Expr offset = Substitute(loops_.exprs[0], in_row);
    const Expr value = Hoist(b_, Substitute(loops_.exprs[1], in_row), inner,
                             [&](Builder&, const Expr& reduce) { return Accumulate(reduce); });
    b_.If(row < rows, [&] {
      ForShare(Product(row_), [&](const Expr& element) {
        const loop::Bindings here = Bind(inner, Unflatten(element, row_));
        b_.Store(fused_.output(), Substitute(offset, here), Substitute(value, here));
      });
    });
    return {fused_.Name(), fused_.buffers(), task, std::move(b_).Finish(), thread_};
  }

 private:
  static loop::Bindings Bind(const Index& variables, const Index& values) {
    loop::Bindings bindings;
    for (size_t i = 0; i < values.size(); ++i) bindings.emplace_back(variables[i], values[i]);
    return bindings;
  }

  void ChooseTeam(const std::vector<Expr>& reductions, const GpuTarget& gpu) {
    const Expr& outermost = reductions.back();
    const int64_t terms = ExtentOf(outermost.arg(0)).constant().value_or(kTypicalTerms);
    const int64_t rows = std::max<int64_t>(Product(rows_).constant().value_or(kTypicalRows), 1);
    interleaved_ = Gathers(outermost.arg(1), outermost.arg(0));
    int64_t wanted = gpu.threads_to_fill / rows;
    if (interleaved_) {
      wanted = std::min(wanted, threads_ / std::min(rows, kCoalescedThreads));
    } else if (gpu.fast_shared_memory) {
      wanted = std::max(wanted, kCoalescedThreads);
    }
    wanted = std::max(std::min(wanted, terms / kFewestTerms), terms / kMostTerms);
    // Rows whose lengths come from data are mostly far shorter than their bound.
    if (!TermCount(outermost).size()) wanted = 1;
    wanted = std::max(wanted, NestedTerms(outermost) / kMostNestedTerms);
    team_ = static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, threads_)));
  }

  // This member's share of a loop.
  void ForShare(const Expr& extent, const Builder::LoopBody& body) {
    const bool even = extent.size() && *extent.size() % team_ == 0;
    const Expr steps = even ? extent / team_ : (extent - member_ + team_ - 1) / team_;
    b_.For("step", steps, [&](const Expr& step) { body(step * team_ + member_); });
  }

  Expr Accumulate(const Expr& reduce) {
    if (team_ == 1) return AccumulateAlone(b_, reduce);
    const Expr own = b_.Declare("own", Identity(reduce->combine, reduce.dtype()));
    ForShare(TermCount(reduce), [&](const Expr& k) {
      b_.Assign(own,
                Apply(reduce->combine, {own, Hoist(b_, TermAt(reduce, k), {}, AccumulateAlone)}));
    });
    return warp_size_ > 0 ? JoinByShuffles(reduce->combine, own)
                          : JoinInSharedMemory(reduce->combine, own);
  }

  // How far the numbers of the threads of a team are apart.
  int Apart() const { return interleaved_ ? threads_ / team_ : 1; }

  loop::Buffer Share(const Expr& own) {
    loop::Buffer partials = b_.AllocateShared("partials", own.dtype(), threads_);
    b_.Store(partials, thread_, own);
    b_.Barrier();
    return partials;
  }

  // Each of these gives every member the team's total.
  Expr JoinInSharedMemory(Opcode combine, const Expr& own) {
    const loop::Buffer partials = Share(own);
    for (int half = team_ / 2; half > 0; half /= 2) {
      b_.If(member_ < half, [&] {
        b_.Store(
            partials, thread_,
            Apply(combine, {Load(partials, thread_), Load(partials, thread_ + half * Apart())}));
      });
      b_.Barrier();
    }
    return b_.Let("total", Load(partials, thread_ - member_ * Apart()));
  }

  Expr JoinByShuffles(Opcode combine, const Expr& own) {
    int joined = 1;
    for (; joined < team_ && joined * Apart() < warp_size_; joined *= 2) {
      b_.Assign(own, Apply(combine, {own, b_.Shuffle(own, joined * Apart())}));
    }
    if (joined == team_) return own;
    // The team spans a few warps, and each member reads a part from each of them.
    const loop::Buffer partials = Share(own);
    const Expr first = thread_ - member_ * Apart();
    Expr total = Load(partials, first);
    for (int member = joined; member < team_; member += joined) {
      total = Apply(combine, {total, Load(partials, first + member * Apart())});
    }
    return b_.Let("total", total);
  }

  const FusedKernel& fused_;
  Iteration loops_;
  // The extents of the loops over rows, and of those within one.
  Shape rows_, row_;
  int threads_;
  const int warp_size_;
  int team_ = 1;
  // Neighbouring threads are in different teams, as it is neighbouring rows that are contiguous.
  bool interleaved_ = false;
  // The rows that one team makes at once.
  int lanes_ = 1;

  Builder b_;
  Expr thread_, member_;
};

}  // namespace

std::vector<loop::Kernel> GenerateLoopNests(const FusedKernel& fused, const GpuTarget& gpu) {
  std::vector<loop::Kernel> kernels;
  for (const Assignment& assignment : fused.Assignments()) {
    kernels.push_back(Generator(fused, gpu, assignment).Generate());
  }
  return kernels;
}

}  // namespace ferry::gpu
