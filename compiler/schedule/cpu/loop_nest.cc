// The default schedule: one loop for each axis of the result, one of them in vectors, with each
// reduction computed in the outermost loop that it can be.

#include <algorithm>
#include <utility>

#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/reductions.h"
#include "compiler/schedule/strips.h"

namespace ferry::cpu {
namespace {

using loop::Builder;
using loop::Opcode;

// Elements for one task: enough to hide the cost of finding its place.
constexpr int64_t kTaskElements = 4096;
// A reduction keeps this many vectors going, to hide the latency of each step.
constexpr int kReductionVectors = 4;

// Whether an innermost reduction is long and contiguous enough to run in vectors of its own.
bool RunsInVectors(const Expr& reduce, int lanes) {
  return reduce.lanes() == 1 && TermCount(reduce).size() &&
         !ProvablyAtMost(ExtentOf(reduce.arg(0)), lanes - 1) &&
         PartsOf(reduce.arg(1), Opcode::kReduce).empty() && !Gathers(reduce.arg(1), reduce.arg(0));
}

Expr Accumulate(Builder& b, const Expr& reduce, const Target& target) {
  const int lanes = target.Lanes(reduce.dtype());
  if (!RunsInVectors(reduce, lanes)) {
    return AccumulateInOrder(b, reduce,
                             [&](Builder&, const Expr& r) { return Accumulate(b, r, target); });
  }
  const Size extent = ExtentOf(reduce.arg(0));
  const Opcode combine = reduce->combine;
  const Expr identity = Identity(combine, reduce.dtype());
  // A symbolic remainder costs a whole strip, so those strips are shorter.
  const int width = lanes * (extent.constant() ? kReductionVectors : kReductionVectors / 2);
  // The remainder's shorter vectors.
  const Expr rest = b.Declare("rest", identity);
  const auto add_terms = [&](const Expr& total, const Expr& begin, const Expr& end) {
    ForStrips(b, begin, end, extent, width, [&](const Strip& strip) {
      // A term that does not depend on its position is a scalar, but counts once for each lane.
      const Expr term = b.Declare(
          "term", Select(strip.mask, strip.Masked(TermAt(reduce, strip.position())), identity),
          strip.lanes);
      const Expr& sum = strip.lanes == width ? total : rest;
      b.Assign(sum,
               Apply(combine, {sum, strip.lanes == width ? term : ReduceLanes(combine, term)}));
    });
  };
  const Expr totals = AccumulateInBlocks(b, reduce, width, width, add_terms);
  return b.Let("total", Apply(combine, {rest, ReduceLanes(combine, totals)}));
}

// The loops of one assignment.
class LoopNest {
 public:
  LoopNest(const Target& target, loop::Buffer output, const Assignment& assignment)
      : target_(target),
        output_(std::move(output)),
        loops_(assignment.index, {assignment.offset, assignment.value}) {
    loops_.SplitAtDivisions();
    loops_.JoinContiguous();
    const std::vector<Expr> reductions = PartsOf(value(), Opcode::kReduce);
    ChooseVectors(reductions);

    // The loops that no reduction uses go inside the reductions, and stay whole.
    const int splittable = SinkUnreducedLoops(loops_, reductions);
    const Index& variables = loops_.variables;
    int64_t limit = kTaskElements;
    for (const Expr& reduce :
         splittable == std::ssize(variables) ? reductions : std::vector<Expr>()) {
      limit /= std::max<int64_t>(ExtentOf(reduce.arg(0)).constant().value_or(kTaskElements), 1);
    }
    Shape extents = loops_.Extents();
    for (size_t axis = 0; axis < variables.size(); ++axis) {
      extents[axis] = CeilDiv(extents[axis], LanesOf(axis));
    }
    partition_ = Split(extents, splittable, limit / lanes_);
  }

  Size tasks() const { return Product(partition_.pieces); }

  void Emit(Builder& b, const Expr& task) const {
    EmitFrom(b, 0, Unflatten(task, partition_.pieces), loops_.exprs[0], value(), loop::Bool(true));
  }

 private:
  const Expr& value() const { return loops_.exprs[1]; }

  int LanesOf(size_t axis) const {
    return loops_.variables[axis].get() == vector_variable_.get() ? lanes_ : 1;
  }

  // Vectors run along the result's last axis, unless a reduction's own axis suits its loads better.
  void ChooseVectors(const std::vector<Expr>& reductions) {
    if (loops_.variables.empty()) return;
    const Expr& last = loops_.variables.back();
    const int lanes = target_.Lanes(
        ByteWidth(value().dtype()) < 4 && !reductions.empty() ? DType::kInt32 : WidestType());
    const auto prefers_own = [&](const Expr& r) {
      return Gathers(r, last) && RunsInVectors(r, lanes);
    };
    if (std::ranges::any_of(reductions, prefers_own) || CountVaries(reductions, last)) return;
    // Gathers leave no latency to hide, and more of them only take longer to compile.
    const bool reduces = std::ranges::any_of(
        reductions, [&](const Expr& r) { return Uses(r, last) && !Gathers(r, last); });
    vector_variable_ = last;
    lanes_ = reduces ? lanes * kReductionVectors : lanes;
  }

  // The widest type that is loaded or stored, up to 32 bits: wider ones just take two registers.
  DType WidestType() const {
    DType widest = value().dtype();
    for (const Expr& load : PartsOf(value(), Opcode::kLoad)) {
      if (ByteWidth(ComputeType(load.dtype())) > ByteWidth(widest))
        widest = ComputeType(load.dtype());
    }
    return ByteWidth(widest) > 4 ? DType::kInt32 : widest;
  }

  void EmitFrom(Builder& b, int axis, const Index& piece, const Expr& offset, const Expr& raw_value,
                const Expr& mask) const {
    const Index& variables = loops_.variables;
    const Expr value =
        Hoist(b, raw_value, {variables.begin() + axis, variables.end()},
              [&](Builder&, const Expr& reduce) { return Accumulate(b, reduce, target_); });
    if (axis == std::ssize(variables)) {
      b.Store(output_, offset, value, mask);
      return;
    }
    const Expr& variable = variables[axis];
    const Size extent = ExtentOf(variable);
    const int lanes = LanesOf(axis);
    const Expr begin = partition_.Begin(axis, piece) * lanes;
    const Expr end = Min(partition_.End(axis, piece, CeilDiv(extent, lanes)) * lanes, Expr(extent));
    ForStrips(b, begin, end, extent, lanes, [&](const Strip& strip) {
      const loop::Bindings here = {{variable, strip.position()}};
      EmitFrom(b, axis + 1, piece, Substitute(offset, here), strip.Masked(Substitute(value, here)),
               mask & strip.mask);
    });
  }

  const Target& target_;
  loop::Buffer output_;
  Iteration loops_;
  Expr vector_variable_;
  int lanes_ = 1;
  Partition partition_;
};

}  // namespace

loop::Kernel GenerateLoopNest(const FusedKernel& fused, const Target& target) {
  std::vector<LoopNest> nests;
  for (const Assignment& assignment : fused.Assignments())
    nests.emplace_back(target, fused.output(), assignment);
  // The nests share one range of tasks.
  Size total = 0;
  for (const LoopNest& nest : nests) total = total + nest.tasks();
  const Expr task = loop::IndexVariable("task", total);
  Builder b;
  Size first = 0;
  for (const LoopNest& nest : nests) {
    const Size last = first + nest.tasks();
    b.If((task >= first) & (task < last),
         [&] { nest.Emit(b, Clamp(task - first, 0, nest.tasks() - 1)); });
    first = last;
  }
  return {fused.Name(), fused.buffers(), task, std::move(b).Finish()};
}

}  // namespace ferry::cpu
