// The default schedule: one loop for each axis of the result, one of them in vectors, with each
// reduction computed in the outermost loop that it can be.

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/cpu/strips.h"
#include "compiler/schedule/iteration.h"

namespace ferry::cpu {
namespace {

using loop::Builder;
using loop::Opcode;

// Elements for one task: enough to hide the cost of finding its place.
constexpr int64_t kTaskElements = 4096;
// A reduction keeps this many vectors going, to hide the latency of each step.
constexpr int kReductionVectors = 4;
constexpr int64_t kMaxUnrolledReduction = 3;

std::vector<Expr> PartsOf(const Expr& expr, Opcode opcode) {
  std::vector<Expr> parts;
  Walk(expr, [&](const Expr& part) {
    if (part.opcode() == opcode) parts.push_back(part);
  });
  return parts;
}

// Whether `expr` has a load that a vector along `variable` would have to gather.
bool Gathers(const Expr& expr, const Expr& variable) {
  return std::ranges::any_of(PartsOf(expr, Opcode::kLoad), [&](const Expr& load) {
    const std::optional<Size> stride = StrideOf(load.arg(0), variable);
    return stride != Size(0) && stride != Size(1);
  });
}

// Whether an innermost reduction is long and contiguous enough to run in vectors of its own.
bool RunsInVectors(const Expr& reduce, int lanes) {
  return reduce.lanes() == 1 && !ProvablyAtMost(ExtentOf(reduce.arg(0)), lanes - 1) &&
         PartsOf(reduce.arg(1), Opcode::kReduce).empty() && !Gathers(reduce.arg(1), reduce.arg(0));
}

// Turns reductions into loops.
class Lowering {
 public:
  Lowering(Builder& b, const Target& target) : b_(b), target_(target) {}

  // Computes each reduction and checked index that uses none of the `unbound` variables, and
  // returns `expr` with the results in their places.
  Expr Hoist(const Expr& expr, const Index& unbound) {
    std::vector<Expr> enclosing = unbound;
    for (const Expr& reduce : PartsOf(expr, Opcode::kReduce)) enclosing.push_back(reduce.arg(0));
    return Rewrite(expr, [&](const Expr& part) {
      if (part.opcode() != Opcode::kReduce && part.opcode() != Opcode::kCheckedIndex) return part;
      const std::vector<Expr> inner = PartsOf(part, Opcode::kReduce);
      const bool is_free = std::ranges::none_of(enclosing, [&](const Expr& variable) {
        const auto binds = [&](const Expr& r) { return r.arg(0).get() == variable.get(); };
        return Uses(part, variable) && std::ranges::none_of(inner, binds);
      });
      if (!is_free) return part;
      return part.opcode() == Opcode::kReduce ? Accumulate(part) : b_.Let("position", part);
    });
  }

 private:
  Expr Accumulate(const Expr& reduce) {
    const Expr& k = reduce.arg(0);
    const Size extent = ExtentOf(k);
    const Opcode combine = reduce->combine;
    const Expr identity = Identity(combine, reduce.dtype());
    Expr total = b_.Declare("total", identity, reduce.lanes());
    const auto add = [&](const Expr& sum, const Expr& term) {
      b_.Assign(sum, Apply(combine, {sum, term}));
    };
    const auto term_at = [&](const Expr& at) { return Substitute(reduce.arg(1), {{k, at}}); };
    const auto step = [&](const Expr& at) { add(total, Hoist(term_at(at), {})); };

    const int lanes = target_.Lanes(reduce.dtype());
    if (RunsInVectors(reduce, lanes)) {
      // A symbolic remainder costs a whole strip, so those strips are shorter.
      const int width = lanes * (extent.constant() ? kReductionVectors : kReductionVectors / 2);
      const Expr partial = b_.Declare("partial", identity, width);
      ForStrips(b_, 0, extent, extent, width, [&](const Strip& strip) {
        const Expr term = Select(strip.mask, strip.Masked(term_at(strip.position())), identity);
        if (strip.lanes == width) {
          add(partial, term);
        } else {
          add(total, ReduceLanes(combine, Spread(term, strip.lanes)));
        }
      });
      add(total, ReduceLanes(combine, partial));
    } else if (ProvablyAtMost(extent, kMaxUnrolledReduction) && extent.constant()) {
      for (int64_t at = 0; at < extent.offset(); ++at) step(at);
    } else {
      b_.For("k", extent, step);
    }
    return total;
  }

  // A term that does not depend on its position is a scalar, but counts once for each lane.
  Expr Spread(const Expr& term, int lanes) {
    return term.lanes() == lanes ? term : b_.Declare("term", term, lanes);
  }

  Builder& b_;
  const Target& target_;
};

// The loops that store `value` at `offset` for every `index`.
class LoopNest {
 public:
  LoopNest(const Target& target, loop::Buffer output, const Index& index, const Expr& offset,
           const Expr& value)
      : target_(target), output_(std::move(output)), loops_(index, {offset, value}) {
    loops_.SplitAtDivisions();
    loops_.JoinContiguous();
    const std::vector<Expr> reductions = PartsOf(this->value(), Opcode::kReduce);
    ChooseVectors(reductions);

    // The loops that no reduction uses go inside the reductions, and stay whole.
    const auto reduced_per = [&](const Expr& variable) {
      return reductions.empty() ||
             std::ranges::any_of(reductions, [&](const Expr& r) { return Uses(r, variable); });
    };
    Index& variables = loops_.variables;
    const auto inner = std::ranges::stable_partition(variables, reduced_per);
    const int splittable = static_cast<int>(inner.begin() - variables.begin());
    int64_t limit = kTaskElements;
    for (const Expr& reduce : inner.empty() ? reductions : std::vector<Expr>()) {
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
    if (std::ranges::any_of(reductions, prefers_own)) return;
    const bool reduces =
        std::ranges::any_of(reductions, [&](const Expr& r) { return Uses(r, last); });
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
        Lowering(b, target_).Hoist(raw_value, {variables.begin() + axis, variables.end()});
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

// Runs the nests as one range of tasks.
loop::Kernel Combine(const FusedKernel& fused, const std::vector<LoopNest>& nests) {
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

}  // namespace

loop::Kernel GenerateLoopNest(const FusedKernel& fused, const Target& target) {
  const Value result = fused.result();
  const Index index = loop::IndexOver(result.shape());
  return Combine(fused, {LoopNest(target, fused.output(), index, Flatten(index, result.shape()),
                                  fused.Element(result, index))});
}

loop::Kernel GenerateConcat(const FusedKernel& fused, const Target& target) {
  const Node& concat = fused.result().node();
  const int axis = Call(concat).Axis("axis");
  std::vector<LoopNest> nests;
  Size start = 0;
  for (const Value& input : concat.inputs) {
    if (Product(input.shape()) == 0) continue;
    const Index index = loop::IndexOver(input.shape());
    Index place = index;
    place[axis] = place[axis] + start;
    nests.emplace_back(target, fused.output(), index, Flatten(place, fused.result().shape()),
                       fused.Element(input, index));
    start = start + input.shape()[axis];
  }
  return Combine(fused, nests);
}

}  // namespace ferry::cpu
