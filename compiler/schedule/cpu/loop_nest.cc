// The default schedule: one loop for each axis of the result, one of them in vectors, with each
// reduction computed in the outermost loop that it can be.

#include <algorithm>
#include <utility>

#include "compiler/graph/builder.h"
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

// Is given each vector of a reduction's terms.
using Keeper = std::function<void(const Strip& strip, const Expr& terms)>;

Expr Accumulate(Builder& b, const Expr& reduce, const Target& target,
                const Keeper& keep = nullptr) {
  const int lanes = target.Lanes(reduce.dtype());
  if (!keep && !RunsInVectors(reduce, lanes)) {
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
      if (keep) keep(strip, term);
      const Expr& sum = strip.lanes == width ? total : rest;
      b.Assign(sum,
               Apply(combine, {sum, strip.lanes == width ? term : ReduceLanes(combine, term)}));
    });
  };
  const Expr totals = AccumulateInBlocks(b, reduce, width, width, add_terms);
  return b.Let("total", Apply(combine, {rest, ReduceLanes(combine, totals)}));
}

// A gather with a mask takes several times as long, and at a border most masks are all or nothing.
void StoreVector(Builder& b, const loop::Buffer& output, const Expr& offset, const Expr& value,
                 const Expr& mask) {
  const std::vector<Expr> loads = PartsOf(value, Opcode::kLoad);
  const auto gather = std::ranges::find_if(
      loads, [](const Expr& load) { return load.arg(1).lanes() > 1 && !DenseBase(load.arg(0)); });
  if (gather == loads.end()) return b.Store(output, offset, value, mask);
  const Expr& wanted = gather->arg(1);
  const auto store_if = [&](bool all) {
    return
        [&, all] { b.Store(output, offset, Substitute(value, {{wanted, loop::Bool(all)}}), mask); };
  };
  b.If(ReduceLanes(Opcode::kAnd, wanted), store_if(true), [&] {
    b.If(
        ReduceLanes(Opcode::kOr, wanted), [&] { b.Store(output, offset, value, mask); },
        store_if(false));
  });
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
    if (splittable + 1 == std::ssize(variables)) KeepExponentials(reductions);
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

  // A softmax needs each exponential for its sum, and again for its result. They wait in the
  // output.
  void KeepExponentials(const std::vector<Expr>& reductions) {
    const Expr& last = loops_.variables.back();
    const auto reads_output = [&](const Expr& load) { return load->buffer == output_; };
    if (last.get() != vector_variable_.get() ||
        std::ranges::any_of(PartsOf(value(), Opcode::kLoad), reads_output)) {
      return;
    }
    for (const Expr& reduce : reductions) {
      const auto is_nested = [&](const Expr& inner) { return Uses(inner, reduce.arg(0)); };
      const auto is_used = [&](const Expr& variable) { return Uses(reduce, variable); };
      if (reduce.arg(1).opcode() != Opcode::kExp || reduce.dtype() != output_->dtype ||
          TermCount(reduce).size() != ExtentOf(last) ||
          !std::all_of(loops_.variables.begin(), loops_.variables.end() - 1, is_used) ||
          std::ranges::any_of(PartsOf(reduce.arg(1), Opcode::kReduce), is_nested)) {
        continue;
      }
      const Expr term = TermAt(reduce, last);
      loops_.exprs[1] = Rewrite(value(), [&](const Expr& part) {
        if (!Same(part, term)) return part;
        kept_ = reduce.arg(0);
        return Load(output_, loops_.exprs[0]);
      });
      return;
    }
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
    const Keeper keep = [&](const Strip& strip, const Expr& terms) {
      b.Store(output_, Substitute(offset, {{variables.back(), strip.position()}}), terms,
              strip.mask);
    };
    const auto accumulate = [&](Builder&, const Expr& reduce) {
      return Accumulate(b, reduce, target_, reduce.arg(0).get() == kept_.get() ? keep : nullptr);
    };
    const Expr value = Hoist(b, raw_value, {variables.begin() + axis, variables.end()}, accumulate);
    if (axis == std::ssize(variables)) return StoreVector(b, output_, offset, value, mask);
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
  // The variable of the reduction whose terms wait in the output.
  Expr kept_;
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

void EmitLoopNest(Builder& b, const FusedKernel& fused, const Target& target, const Band& band) {
  const Shape& shape = fused.result().shape();
  const int first_axis = band.lines.first_axis;
  const int end_axis = band.lines.end_axis;
  b.For("line", band.first, band.end, [&](const Expr& line) {
    const Index place =
        Join(Unflatten(band.batch, {shape.begin(), shape.begin() + first_axis}),
             Unflatten(line, {shape.begin() + first_axis, shape.begin() + end_axis}));
    for (const auto& [index, offset, value] : fused.Assignments()) {
      loop::Bindings here;
      for (int axis = 0; axis < end_axis; ++axis) here.emplace_back(index[axis], place[axis]);
      const LoopNest nest(
          target, fused.output(),
          {DropFirst(index, end_axis), Substitute(offset, here), Substitute(value, here)});
      b.For("piece", nest.tasks(), [&](const Expr& piece) { nest.Emit(b, piece); });
    }
  });
}

}  // namespace ferry::cpu
