#include "device_agents/runtime/state.h"

#include <algorithm>

#include "common/status.h"

namespace ferry {
namespace {

// Whether some sizes of the symbols would give both shapes, as far as their numbers tell.
bool MayAgree(const Port& port, DType dtype, const Shape& shape) {
  return port.dtype == dtype &&
         std::ranges::equal(port.shape, shape, [](const Size& a, const Size& b) {
           return a == b || !a.constant() || !b.constant();
         });
}

}  // namespace

void CheckLinks(const std::vector<Port>& inputs, const std::vector<Port>& outputs,
                std::span<const StateLink> links) {
  for (const StateLink& link : links) {
    if (link.input >= inputs.size() || link.output >= outputs.size())
      Fail("the state names a port that the model lacks");
    const Port& input = inputs[link.input];
    const Port& output = outputs[link.output];
    if (std::ranges::count(links, link.input, &StateLink::input) > 1 ||
        std::ranges::count(links, link.output, &StateLink::output) > 1) {
      Fail("the state pairs input \"%s\" or output \"%s\" twice", input.name, output.name);
    }
    if (MayAgree(input, output.dtype, output.shape)) continue;
    Fail("output \"%s\" is %s%s, so it cannot be the state of input \"%s\", which is %s%s",
         output.name, Name(output.dtype), ToString(output.shape), input.name, Name(input.dtype),
         ToString(input.shape));
  }
}

void LinkState(Program& program, const std::vector<StateLink>& links) {
  using Kind = Program::Buffer::Kind;
  program.state = links;
  for (Program::Buffer& buffer : program.buffers) {
    if (buffer.kind != Kind::kInput && buffer.kind != Kind::kOutput) continue;
    const auto found = std::ranges::find(
        links, buffer.index, buffer.kind == Kind::kInput ? &StateLink::input : &StateLink::output);
    if (found != links.end()) buffer.link = found - links.begin();
  }
}

const Port& StateValues::InputOf(size_t link) const {
  if (link >= values_.size()) Fail("there is no state %d", link);
  return signature_.inputs()[links_[link].input];
}

const Tensor& StateValues::Of(size_t link) const {
  const Port& input = InputOf(link);
  if (values_[link]) return *values_[link];
  throw Error(absl::StatusCode::kFailedPrecondition,
              absl::StrFormat("the state \"%s\" has no value; set it", input.name));
}

void StateValues::Prepare(size_t link, const Tensor& value) {
  const Port& input = InputOf(link);
  if (!MayAgree(input, value.dtype(), ToShape(value.dims()))) {
    Fail("the state \"%s\" must be %s%s, but it is %s%s", input.name, Name(input.dtype),
         ToString(input.shape), Name(value.dtype()), ToString(value.dims()));
  }
  values_[link].reset();
}

std::vector<Tensor> StateValues::Complete(std::span<const Tensor> given) const {
  const size_t count = signature_.inputs().size();
  if (given.size() + values_.size() != count) {
    Fail("beside its state the model takes %d input(s), but %d are given", count - values_.size(),
         given.size());
  }
  std::vector<Tensor> inputs;
  for (auto next = given.begin(); inputs.size() < count;) {
    const auto link = std::ranges::find(links_, inputs.size(), &StateLink::input);
    inputs.push_back(link == links_.end() ? *next++ : Of(link - links_.begin()));
  }
  return inputs;
}

std::vector<Tensor> StateValues::WithoutState(std::vector<Tensor> outputs) const {
  for (size_t i = outputs.size(); i-- > 0;) {
    if (HoldsOutput(i)) outputs.erase(outputs.begin() + i);
  }
  return outputs;
}

bool StateValues::HoldsOutput(size_t output) const {
  return std::ranges::count(links_, output, &StateLink::output) != 0;
}

}  // namespace ferry
