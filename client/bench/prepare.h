// The host's share of a benchmark: inputs, compiling, and the reference. Functions here throw
// Error.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/check/check.h"
#include "client/model.h"

namespace ferry {

// One model with one set of inputs. It does each piece of work once, and remembers failures too.
class PreparedModel {
 public:
  using Progress = decltype(CompileOptions::on_progress);

  struct Built {
    Module module;
    // A module that was given keeps its own.
    std::string precision;
  };

  // Makes up the inputs that `feeds` lacks.
  PreparedModel(Model model, const SymbolValues& dims, Feeds feeds, Progress on_compile);

  const Feeds& feeds() const { return feeds_; }
  const std::vector<std::string>& made_up() const { return made_up_; }

  // Compiled for exactly these inputs, and shared by the devices that have the same target.
  Built For(const proto::DeviceInfo& device, const std::string& precision);

  // Does nothing for a module, which has no reference. Throws only if it is cancelled.
  void ComputeReference(const std::function<bool()>& cancelled);
  // Empty until then.
  const std::optional<absl::StatusOr<ReferenceOutputs>>& reference() const { return reference_; }

 private:
  Model model_;
  Feeds feeds_;
  std::vector<std::string> made_up_;
  // With no target.
  CompileOptions options_;
  std::map<std::string, absl::StatusOr<Module>> modules_;
  std::optional<absl::StatusOr<ReferenceOutputs>> reference_;
};

}  // namespace ferry
