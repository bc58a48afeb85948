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

  // The model for the precision "int8", which has the same interface. Needed before that is used.
  void SetInt8(Model model) { int8_ = std::move(model); }

  // Compiled for exactly these inputs, and shared by the devices that have the same target.
  Built For(const proto::DeviceInfo& device, const std::string& precision);

  // Does nothing for a module, which has no reference. Throws only if it is cancelled.
  void ComputeReference(const std::string& precision, const std::function<bool()>& cancelled);
  // Null until then.
  const absl::StatusOr<ReferenceOutputs>* reference(const std::string& precision) const;

 private:
  const Model& ModelFor(const std::string& precision) const;

  Model model_;
  std::optional<Model> int8_;
  Feeds feeds_;
  std::vector<std::string> made_up_;
  // With no target.
  CompileOptions options_;
  std::map<std::string, absl::StatusOr<Module>> modules_;
  // By whether it is of the model in int8.
  std::map<bool, absl::StatusOr<ReferenceOutputs>> references_;
};

}  // namespace ferry
