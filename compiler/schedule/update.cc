#include "compiler/schedule/update.h"

#include <algorithm>
#include <utility>

#include "compiler/loop/builder.h"
#include "compiler/loop/evaluate.h"
#include "compiler/schedule/iteration.h"

namespace ferry {
namespace {

using loop::Builder;

// Neighbouring tasks often touch neighbouring elements, so this many take each step together.
constexpr int64_t kTasksTogether = 64;

// The kernel's own symbols, where each launch takes some of the steps.
constexpr const char* kFirstStep = "first step of the launch";
constexpr const char* kStepCount = "steps of the launch";

void TakeStep(Builder& b, const FusedKernel& fused, const Update& update, const Expr& task,
              const Expr& step) {
  const Shape& shape = fused.result().shape();
  const auto current = [&](const Index& i) {
    return Cast(fused.anchor()->types[0].dtype, Load(fused.output(), Flatten(i, shape)));
  };
  std::vector<loop::Write> writes;
  for (const auto& [place, value] : update.step(Unflatten(task, update.tasks), step, current)) {
    writes.push_back({b.Let("offset", Flatten(place, shape)), b.Let("value", value)});
  }
  for (const auto& [offset, value] : writes) b.Store(fused.output(), offset, value);
}

void RequireBindable(const FusedKernel& fused, const GpuTarget& gpu) {
  for (const loop::Buffer& buffer : fused.buffers()) {
    if (fused.BytesOf(buffer).constant() <= gpu.binding_bytes) continue;
    Unsupported(
        "a scatter needs all of a tensor of %s bytes, but the device can bind only %d at once; "
        "run this model on the CPU",
        ToString(fused.BytesOf(buffer)), gpu.binding_bytes);
  }
}

}  // namespace

std::optional<ScheduledKernel> ScheduleUpdate(const FusedKernel& fused, const Target& target) {
  const Node& anchor = *fused.anchor();
  const Call call(
      anchor, [&](int input, const Index& i) { return fused.Element(anchor.inputs[input], i); });
  const Update update = anchor.op->update(call);
  const Size count = Product(update.tasks);
  if (count * update.steps == 0) return std::nullopt;
  if (target.gpu) RequireBindable(fused, *target.gpu);

  // Where a driver limits loops, many steps are shared among several launches.
  const int64_t most_steps = target.gpu ? target.gpu->loop_trips / 2 : 0;
  const bool in_parts = most_steps > 0 && update.steps.constant() > most_steps;
  const Size first = in_parts ? Size::Symbol(kFirstStep) : 0;
  const Size steps = in_parts ? Min(Size::Symbol(kStepCount), most_steps) : update.steps;

  const int64_t together = EvenStep(count, kTasksTogether);
  const Size groups = CeilDiv(count, together);
  ScheduledKernel scheduled{
      {fused.Name() + "_steps", fused.buffers(), loop::IndexVariable("task", groups)}};
  loop::Kernel& kernel = scheduled.kernel;
  const Expr begin = kernel.task * together;
  Builder b;
  if (target.gpu) {
    kernel.thread = loop::IndexVariable("thread", together);
    const Expr task = begin + kernel.thread;
    b.If(task < count, [&] {
      b.For("step", steps,
            [&](const Expr& step) { TakeStep(b, fused, update, task, step + first); });
    });
  } else {
    b.For("step", steps, [&](const Expr& step) {
      b.For("i", begin, Min(begin + together, Expr(count)),
            [&](const Expr& task) { TakeStep(b, fused, update, task, step); });
    });
  }
  kernel.body = std::move(b).Finish();

  if (!in_parts) scheduled.dispatches = {{groups}};
  for (int64_t at = 0; in_parts && at < update.steps.offset(); at += most_steps) {
    scheduled.dispatches.push_back(
        {groups,
         {{kFirstStep, at}, {kStepCount, std::min(most_steps, update.steps.offset() - at)}}});
  }
  return scheduled;
}

}  // namespace ferry
