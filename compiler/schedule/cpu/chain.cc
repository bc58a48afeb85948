// The generator of chains. One task makes a strip: a few lines of the last kernel's result, and
// before that the lines of the others' that it needs, which lie in the thread's scratch.
//
// Where windows overlap, a strip needs some of the lines that the strip before it had. If the same
// thread has just made that one they are moved to the front, and otherwise they are made again.

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "compiler/schedule/cpu/generators.h"
#include "compiler/schedule/kernel_class.h"
#include "compiler/schedule/strips.h"

namespace ferry::cpu {
namespace {

constexpr int64_t kAlignment = 64;

ChainShape RequireShape(const std::vector<const Node*>& kernels, const Target& target) {
  std::optional<ChainShape> shape = ShapeOfChain(kernels, target);
  if (!shape) Fail("these kernels cannot run in strips on %s", target.name);
  return *std::move(shape);
}

class Generator {
 public:
  Generator(const FusedKernel& fused, const Target& target)
      : fused_(fused),
        target_(target),
        kernels_(fused.links()),
        shape_(RequireShape(kernels_, target)),
        held_(shape_.LinesHeld(fused.strip_lines())) {}

  loop::Kernel Generate() && {
    const Size strips = CeilDiv(shape_.lines.back().count, fused_.strip_lines());
    const Size batches = shape_.lines.back().batches;
    const Expr task = loop::IndexVariable("task", batches * strips);
    batch_ = b_.Let("batch", batches == 1 ? Expr(0) : task / strips);
    const Expr strip = b_.Let("strip", Clamp(task - batch_ * strips, 0, strips - 1));
    const std::vector<Span> now = SpansOf(strip);
    const std::vector<Span> before = SpansOf(strip - 1);
    const Expr follows = b_.Let("follows", FollowsLastTask(task) & (strip > 0));

    loop::Buffer previous;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const bool is_last = i + 1 == kernels_.size();
      const loop::Buffer result = is_last ? fused_.output() : InScratch(i, now[i].first);
      Expr first = now[i].first;
      if (std::any_of(shape_.reaches.begin() + static_cast<int>(i), shape_.reaches.end(),
                      [](const Reach& reach) { return reach.overlaps(); })) {
        first = b_.Let("first", Max(first, Select(follows, before[i].end, 0)));
        Move(i, InScratch(i, before[i].first), result, {now[i].first, first});
      }
      b_.If(first < now[i].end, [&] {
        EmitBand(i, previous, result, {shape_.lines[i], batch_, first, now[i].end, held_[i]});
      });
      if (!is_last) scratch_bytes_ = scratch_bytes_ + BytesHeld(i);
      previous = result;
    }
    return {.name = fused_.Name(),
            .buffers = fused_.buffers(),
            .task = task,
            .body = std::move(b_).Finish(),
            .scratch_bytes = scratch_bytes_};
  }

 private:
  struct Span {
    Expr first, end;
  };

  // The lines of each kernel that a strip needs.
  std::vector<Span> SpansOf(const Expr& strip) {
    std::vector<Span> spans(kernels_.size());
    Span span = {strip * fused_.strip_lines(), (strip + 1) * fused_.strip_lines()};
    for (size_t i = spans.size(); i-- > 0;) {
      const Size& count = shape_.lines[i].count;
      spans[i] = {b_.Let("first", Clamp(span.first, 0, count)),
                  b_.Let("end", Clamp(span.end, 0, count))};
      if (i == 0) break;
      const Reach& reach = shape_.reaches[i - 1];
      span = {spans[i].first * reach.stride + reach.first,
              (spans[i].end - 1) * reach.stride + reach.last + 1};
    }
    return spans;
  }

  // The first word of scratch, which is 0 when a launch starts, holds the next task's number.
  Expr FollowsLastTask(const Expr& task) {
    const loop::Buffer next = b_.AllocateScratch("next_task", DType::kInt64, 0);
    Expr follows = b_.Let("is_next", Equal(Load(next, 0), Cast(DType::kInt64, task)));
    b_.Store(next, 0, task + 1);
    return follows;
  }

  DType TypeOf(size_t i) const { return kernels_[i]->types[0].dtype; }

  Size BytesHeld(size_t i) const {
    const Lines& lines = shape_.lines[i];
    return CeilDiv(Min(held_[i], lines.count) * lines.elements * ByteWidth(TypeOf(i)), kAlignment) *
           kAlignment;
  }

  // Kernel i's whole result, of which only the lines from `first` on exist.
  loop::Buffer InScratch(size_t i, const Expr& first) {
    const Lines& lines = shape_.lines[i];
    return b_.AllocateScratch(
        "lines", TypeOf(i),
        scratch_bytes_ / ByteWidth(TypeOf(i)) - (batch_ * lines.count + first) * lines.elements);
  }

  void Move(size_t i, const loop::Buffer& from, const loop::Buffer& to, const Span& span) {
    const Lines& lines = shape_.lines[i];
    b_.For("line", span.first, span.end, [&](const Expr& line) {
      ForStrips(b_, 0, lines.elements, lines.elements, target_.Lanes(TypeOf(i)),
                [&](const Strip& strip) {
                  const Expr at = (batch_ * lines.count + line) * lines.elements + strip.position();
                  b_.Store(to, at, Load(from, at, strip.mask), strip.mask);
                });
    });
  }

  void EmitBand(size_t i, const loop::Buffer& previous, const loop::Buffer& result,
                const Band& band) {
    std::vector<loop::Buffer> operands;
    for (const Value& input : kernels_[i]->inputs)
      operands.push_back(input.node().Is("fused") ? previous : fused_.BufferOf(input));
    operands.push_back(result);
    const FusedKernel link(*kernels_[i], std::move(operands));
    switch (Classify(link, target_)) {
      case KernelClass::kContraction: return EmitContraction(b_, link, target_, band);
      case KernelClass::kDepthwise: return EmitDepthwise(b_, link, target_, band);
      case KernelClass::kWinograd: return EmitWinograd(b_, link, target_, band);
      default: return EmitLoopNest(b_, link, target_, band);
    }
  }

  const FusedKernel& fused_;
  const Target& target_;
  const std::vector<const Node*> kernels_;
  const ChainShape shape_;
  const std::vector<int64_t> held_;

  loop::Builder b_;
  Expr batch_;
  // Taken so far.
  Size scratch_bytes_ = kAlignment;
};

}  // namespace

loop::Kernel GenerateChain(const FusedKernel& fused, const Target& target) {
  return Generator(fused, target).Generate();
}

}  // namespace ferry::cpu
