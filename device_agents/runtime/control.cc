#include "device_agents/runtime/control.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/routines.h"
#include "device_agents/runtime/host_memory.h"
#include "device_agents/runtime/signature.h"

namespace ferry {
namespace {

using Tensors = std::vector<Tensor>;
using Registers = google::protobuf::RepeatedField<uint32_t>;

// Far more than any model has, and few enough to take memory for.
constexpr uint32_t kMaxRegisters = 1 << 22;

int64_t ScalarOf(const Tensor& tensor) {
  if (tensor.elements() != 1) InvalidManifest("a condition or a count is not one value");
  return tensor.IntAt(0);
}

// The rows that a loop makes, one after another.
class Stack {
 public:
  void Push(const Tensor& row) {
    if (count_ == 0) first_ = Tensor::ShapeOnly(row.dtype(), row.dims());
    if (row.dtype() != first_.dtype() || row.dims() != first_.dims()) {
      Fail("a loop's rows must all have one shape, but %s follows %s", ToString(row.dims()),
           ToString(first_.dims()));
    }
    const size_t size = row.bytes().size();
    if (filled_ + size > room_.size()) Grow(2 * (filled_ + size));
    std::copy_n(row.bytes().data(), size, room_.mutable_data() + filled_);
    filled_ += size;
    ++count_;
  }

  Tensor Finish(const Tensor& if_empty) const {
    if (count_ == 0) return if_empty;
    Dims dims = first_.dims();
    dims.insert(dims.begin(), count_);
    return {first_.dtype(), dims, room_.Slice(0, filled_)};
  }

 private:
  void Grow(size_t bytes) {
    RequireMemory(static_cast<int64_t>(bytes), 0, "the results of a loop");
    Bytes larger = Bytes::Allocate(bytes);
    std::copy_n(room_.data(), filled_, larger.mutable_data());
    room_ = std::move(larger);
  }

  Tensor first_;
  Bytes room_;
  size_t filled_ = 0;
  int64_t count_ = 0;
};

class Machine {
 public:
  Machine(uint32_t registers, SegmentRunner run_segment, Watchdog& watchdog)
      : registers_(std::min(registers, kMaxRegisters)),
        run_segment_(run_segment),
        watchdog_(watchdog) {}

  Tensors Run(const proto::Block& block, Tensors arguments) {
    Write(block.parameters(), std::move(arguments));
    for (const proto::Action& action : block.actions()) {
      watchdog_.Check();
      Write(action.outputs(), Perform(action, Read(action.inputs())));
      for (const uint32_t index : action.frees()) At(index) = {};
    }
    return Read(block.results());
  }

 private:
  Tensor& At(uint32_t index) {
    if (index >= registers_.size()) InvalidManifest("it refers to a register that it lacks");
    return registers_[index];
  }

  Tensors Read(const Registers& indices) {
    Tensors values;
    values.reserve(indices.size());
    for (const uint32_t index : indices) values.push_back(At(index));
    return values;
  }

  void Write(const Registers& indices, Tensors values) {
    if (indices.size() != std::ssize(values))
      InvalidManifest("an action has the wrong count of values");
    for (int i = 0; i < indices.size(); ++i) At(indices[i]) = std::move(values[i]);
  }

  Tensors Perform(const proto::Action& action, Tensors inputs) {
    if (action.has_call()) return Call(action.call(), std::move(inputs));
    if (action.has_routine()) return Routine(action, inputs);
    if (action.has_loop() && inputs.size() >= 2) return Loop(action.loop().body(), inputs);
    if (!action.has_branch() || inputs.empty()) InvalidManifest("a step has an unknown action");
    return Run(
        ScalarOf(inputs[0]) != 0 ? action.branch().then_block() : action.branch().else_block(), {});
  }

  Tensors Call(const proto::Action::Call& call, Tensors inputs) {
    for (const proto::Action::Call::Extent& extent : call.extents()) {
      const Dims& dims = At(extent.holder()).dims();
      if (extent.axis() >= dims.size())
        InvalidManifest("it takes the size of an axis that a tensor lacks");
      inputs.push_back(Tensor::ShapeOnly(DType::kUInt8, {dims[extent.axis()], 0}));
    }
    return run_segment_(call.segment(), inputs);
  }

  Tensors Routine(const proto::Action& action, const Tensors& inputs) {
    const auto& parameters = action.routine().parameters();
    try {
      return RunRoutine(action.routine().name(), inputs,
                        {parameters.data(), static_cast<size_t>(parameters.size())},
                        [this] { watchdog_.Check(); });
    } catch (const Error& error) {
      if (error.code() != absl::StatusCode::kInvalidArgument || action.nodes().empty()) throw;
      Fail("node \"%s\": %s", action.nodes(0), error.what());
    }
  }

  Tensors Loop(const proto::Block& body, const Tensors& inputs) {
    const int carried = body.parameters_size() - 1;
    if (carried < 0 || body.results_size() <= carried ||
        body.results_size() + 1 != std::ssize(inputs)) {
      InvalidManifest("a loop's body does not suit it");
    }
    const int64_t trips = ScalarOf(inputs[0]);
    // Whether to go on, and then what is carried.
    Tensors values(inputs.begin() + 1, inputs.begin() + 2 + carried);
    std::vector<Stack> stacks(body.results_size() - values.size());
    for (int64_t trip = 0; trip < trips && ScalarOf(values[0]) != 0; ++trip) {
      watchdog_.Check();
      values[0] = Tensor::FromInts(DType::kInt64, {}, {trip});
      values = Run(body, std::move(values));
      for (size_t k = 0; k < stacks.size(); ++k) stacks[k].Push(values[1 + carried + k]);
      values.resize(1 + carried);
    }
    values.erase(values.begin());
    for (size_t k = 0; k < stacks.size(); ++k)
      values.push_back(stacks[k].Finish(inputs[2 + carried + k]));
    return values;
  }

  Tensors registers_;
  SegmentRunner run_segment_;
  Watchdog& watchdog_;
};

}  // namespace

std::vector<Tensor> RunControl(const proto::Control& control, std::span<const Tensor> inputs,
                               SegmentRunner run_segment, Watchdog& watchdog) {
  return Machine(control.registers(), run_segment, watchdog)
      .Run(control.main(), {inputs.begin(), inputs.end()});
}

}  // namespace ferry
