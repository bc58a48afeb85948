// The bookkeeping of state that stays on a device. All of this throws Error.

#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "device_agents/runtime/program.h"

namespace ferry {

// Requires that each link's output can be its input, and that no port has two links.
void CheckLinks(const std::vector<Port>& inputs, const std::vector<Port>& outputs,
                std::span<const StateLink> links);

// Marks the buffers of a program that has no control.
void LinkState(Program& program, const std::vector<StateLink>& links);

// A tensor for each state.
class StateValues {
 public:
  // Both must outlive it.
  StateValues(const Signature& signature, std::span<const StateLink> links)
      : signature_(signature), links_(links), values_(links.size()) {}

  const Tensor& Of(size_t link) const;
  // Tests `value` against the link's input. The state has no value from then until Set().
  void Prepare(size_t link, const Tensor& value);
  void Set(size_t link, Tensor value) { values_[link] = std::move(value); }

  // From the inputs that a caller gives to all the program's, and the reverse for outputs.
  std::vector<Tensor> Complete(std::span<const Tensor> given) const;
  std::vector<Tensor> WithoutState(std::vector<Tensor> outputs) const;
  bool HoldsOutput(size_t output) const;

 private:
  const Port& InputOf(size_t link) const;

  const Signature& signature_;
  std::span<const StateLink> links_;
  std::vector<std::optional<Tensor>> values_;
};

}  // namespace ferry
