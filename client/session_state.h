// The state of a Session: outputs that stay on the device, as the inputs of the next run.

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/arrays/feeds.h"
#include "compiler/compile.h"
#include "device_agents/runtime/device.h"

namespace ferry {

// From the name of an input to that of its output.
using StateNames = std::map<std::string, std::string>;

// Throws Error if the model has no such input or output.
std::vector<StateLink> LinksOf(const StateNames& names, const ModelInterface& interface);

// Knows where each state's value is. A session may have several modules loaded, and the values move
// to whichever runs next. Calls come one at a time, and throw Error.
class SessionState {
 public:
  // `inputs` are the model's.
  SessionState(const StateNames& names, const std::vector<Port>& inputs,
               const CallOptions& options);

  // Returns each to its first value: the input's default, or else zeros.
  void Reset();
  // Sets all of them, or none.
  void Set(const Feeds& values);
  Tensor Get(const std::string& input);
  // The input that an output feeds, or null.
  const std::string* InputFedBy(const std::string& output) const;

  // Sets each state that is among `feeds`. Then puts a tensor with the shape of every state there,
  // to choose a module by. A symbol in the shape of first zeros has the size that the feeds give
  // it, or 0.
  void Exchange(Feeds& feeds);
  // Has `executable`, which was loaded with LinksOf() the same names, hold every value.
  void MoveTo(std::shared_ptr<Executable> executable);
  // After a run, whose outputs have these shapes.
  void Advance(const std::vector<Port>& outputs, const SymbolValues& symbols);

 private:
  struct Entry {
    Port input;
    std::string output;
    // None until it is set or first needed. It has elements only until it is on the device.
    std::optional<Tensor> value;
    bool on_device = false;
  };

  size_t Find(const std::string& input) const;

  std::vector<Port> inputs_;
  const CallOptions& options_;
  std::vector<Entry> entries_;  // In the order of the links.
  std::shared_ptr<Executable> holder_;
};

}  // namespace ferry
