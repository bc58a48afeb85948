// The bookkeeping of state that stays on a device. Its bytes are the Engine's. All of this throws
// Error.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "device_agents/runtime/plan.h"
#include "device_agents/runtime/program.h"

namespace ferry {

// Requires that each link's output can be its input, and that no port has two links.
void CheckLinks(const std::vector<Port>& inputs, const std::vector<Port>& outputs,
                std::span<const StateLink> links);

// The program, with its buffers marked by these links.
Program WithState(Program program, const std::vector<StateLink>& links);

// The type and shape of each state, as tensors without elements.
class StateShapes {
 public:
  explicit StateShapes(const Program& program) : program_(program), shapes_(program.state.size()) {}

  const Tensor& Of(size_t link) const;
  // Tests `value` against the link's input. The state has no shape from then until Set().
  void Prepare(size_t link, const Tensor& value);
  void Set(size_t link, const Tensor& value);
  // Takes the shapes of a plan's outputs.
  void Advance(const Plan& plan);

  // All the program's inputs, from those that a caller gives.
  std::vector<Tensor> Complete(std::span<const Tensor> given) const;
  bool HoldsOutput(size_t output) const;

 private:
  const Port& InputOf(size_t link) const;

  const Program& program_;
  std::vector<std::optional<Tensor>> shapes_;
};

}  // namespace ferry
