#include "device_agents/runtime/plan.h"

#include <algorithm>

#include "common/status.h"

namespace ferry {
namespace {

using Kind = Program::Buffer::Kind;

// The values of a program's sizes.
class Evaluator {
 public:
  Evaluator(const Program& program, const SymbolValues& symbols) : program_(program) {
    values_.reserve(program.sizes.size());
    for (const Size& size : program.sizes) values_.push_back(size.Evaluate(symbols));
  }

  int64_t Value(Program::SizeId id) const { return values_[id]; }

  int64_t Count(Program::SizeId id) const {
    if (values_[id] < 0) {
      Fail("the inputs are too small for the model: the size %s comes to %d",
           ToString(program_.sizes[id]), values_[id]);
    }
    return values_[id];
  }

 private:
  const Program& program_;
  std::vector<int64_t> values_;
};

// Kernels stay within a buffer's size, so it must be that of the caller's tensor behind it.
void RequireTensorsSize(const Program& program, const Plan& plan, const Program::Buffer& buffer,
                        int64_t bytes) {
  const bool input = buffer.kind == Kind::kInput;
  const Port& spec =
      (input ? program.signature.inputs() : program.signature.outputs())[buffer.index];
  const int64_t actual =
      ByteCount(spec.dtype, (input ? plan.input_dims : plan.output_dims)[buffer.index]);
  if (bytes != actual) {
    InvalidManifest(
        absl::StrFormat("\"%s\" takes %d bytes, but its buffer has %d", spec.name, actual, bytes));
  }
  if (!input && bytes > 0 && !buffer.lifetime) {
    InvalidManifest(absl::StrFormat("no step writes the output \"%s\"", spec.name));
  }
}

void PlanBuffers(const Program& program, const Evaluator& sizes, Plan& plan) {
  std::vector<ArenaBuffer> temporaries(program.buffers.size());
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Program::Buffer& buffer = program.buffers[i];
    const int64_t bytes = sizes.Count(buffer.bytes);
    plan.buffer_bytes.push_back(bytes);
    if (buffer.kind == Kind::kInput || buffer.kind == Kind::kOutput) {
      RequireTensorsSize(program, plan, buffer, bytes);
    } else if (buffer.kind == Kind::kTemporary && buffer.lifetime) {
      temporaries[i] = {bytes, *buffer.lifetime};
    }
  }
  plan.arena = LayOutArena(temporaries);
}

void PlanLaunches(const Program& program, const Evaluator& sizes, Plan& plan) {
  for (const Program::Launch& launch : program.launches) {
    Plan::Launch& planned = plan.launches.emplace_back();
    for (const Program::SizeId id : launch.scalars) planned.scalars.push_back(sizes.Value(id));
    planned.tasks = sizes.Count(launch.tasks);
    planned.flops = std::max<int64_t>(sizes.Value(launch.flops), 0);
    planned.bytes = std::max<int64_t>(sizes.Value(launch.bytes), 0);
    planned.has_scratch = sizes.Count(launch.scratch_bytes) > 0;
    plan.scratch_bytes = std::max(plan.scratch_bytes, sizes.Count(launch.scratch_bytes));
  }
}

}  // namespace

double GuessNanoseconds(const Plan::Launch& launch, const Pace& pace) {
  return (static_cast<double>(launch.flops) / pace.flops) +
         (static_cast<double>(launch.bytes) / pace.bytes);
}

Plan MakePlan(const Program& program, std::span<const Tensor> inputs) {
  const SymbolValues symbols = OrThrow(program.signature.Bind(inputs));
  Plan plan{.program = &program};
  for (const Tensor& input : inputs) {
    plan.input_dims.push_back(input.dims());
    plan.input_bytes += static_cast<int64_t>(input.bytes().size());
  }
  for (const Port& output : program.signature.outputs()) {
    plan.output_dims.push_back(OutputDims(output, symbols));
    plan.output_bytes =
        AddBytes(plan.output_bytes, ByteCount(output.dtype, plan.output_dims.back()));
  }
  const Evaluator sizes(program, symbols);
  PlanBuffers(program, sizes, plan);
  PlanLaunches(program, sizes, plan);
  return plan;
}

bool PlanFits(const Program& program, const Plan& plan, std::span<const Tensor> inputs) {
  return plan.program == &program &&
         std::ranges::equal(inputs, plan.input_dims, {}, &Tensor::dims) &&
         std::ranges::equal(inputs, program.signature.inputs(), {}, &Tensor::dtype, &Port::dtype);
}

}  // namespace ferry
